"""`liteq doctor` and `liteq backup`."""

import os
import sys

import click

from liteq._cli.common import print_json, print_table, say, with_store
from liteq._client.app import App


@click.command()
@with_store
def doctor(app: App, as_json: bool) -> None:
    """Look for trouble in the store and its workers."""
    checks = app.admin.doctor()
    if as_json:
        print_json(checks)
    else:
        rows: list[tuple[str, str, str]] = []
        for check in checks:
            rows.append((check.name, check.level, check.detail))
            rows += [("", "", check.remedy)] if check.remedy else []
        print_table(["CHECK", "RESULT", "DETAIL"], rows)
    if any(check.level == "fail" for check in checks):
        sys.exit(1)


@click.command()
@click.argument("path")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@with_store
def backup(app: App, as_json: bool, path: str, overwrite: bool) -> None:
    """Copy a SQLite store, even while it is in use."""
    written = app.admin.backup(path, overwrite=overwrite)
    size = os.path.getsize(written)
    if as_json:
        print_json({"path": written, "bytes": size})
    else:
        say(f"Wrote {written} ({size:,} bytes).")
