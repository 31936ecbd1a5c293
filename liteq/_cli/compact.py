"""`liteq compact`."""

import click

from liteq._cli.common import print_json, say, with_store
from liteq._client.app import App
from liteq._util.notation import parse_duration


@click.command()
@click.option(
    "--max-pause", metavar="SECONDS", default="5", help="Give up rather than stall for longer. [5]"
)
@with_store
def compact(app: App, as_json: bool, max_pause: str) -> None:
    """Shrink a SQLite store, even while it is in use."""
    pause = parse_duration(max_pause, "--max-pause", short=True)
    before, after = app.admin.compact(max_pause=pause)
    if as_json:
        print_json({"bytes_before": before, "bytes": after})
    else:
        say(f"Compacted {app._core.store.name} from {before:,} to {after:,} bytes.")
