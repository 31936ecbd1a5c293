"""What every command but `worker` shares: how it finds the store, and how it prints."""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import msgspec

from liteq._admin.remedies import Remedies
from liteq._admin.status import moved_warning
from liteq._client.app import App
from liteq._client.config import Config
from liteq._client.target import load_app
from liteq._errors import SchemaError
from liteq._store.sqlite.known_driver import with_known_driver
from liteq._util.text import printable, split_by_direction


def with_store(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --dsn, --app, --schema and --json. The command is passed `app` and `as_json`."""

    @click.option("--dsn", help="A file's path, or a URL. [LITEQ_DSN, or else liteq.db]")
    @click.option("--app", "target", metavar="MODULE:APP", help="Use this App's store and tasks.")
    @click.option("--schema", help="The Postgres schema that holds the tables.")
    @click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
    @functools.wraps(command)
    def run(dsn: str | None, target: str | None, schema: str | None, **options: Any) -> None:
        if dsn is not None or not target:
            dsn = with_known_driver(Config(dsn).store_settings().dsn)
        app = load_app(target) if target else App()
        app._core.import_includes()
        app.close()  # Importing it may have used the store.
        # A mistyped path must not become a new database.
        app.configure(dsn, migrate=False, schema=schema or app._core.config.schema)
        if dsn:
            app._core.prefer_dsn()
        app._core.target = None if dsn else target
        try:
            command(app=app, **options)
        except SchemaError as error:
            # Bare, `liteq migrate` would make a store other than the one that was named.
            raise SchemaError(Remedies(app._core).completed(str(error))) from error
        finally:
            app.close()

    return run


def warn_if_moved(app: App) -> None:
    if warning := moved_warning(app._core.store):
        say(warning, err=True)


def say(text: str, *, err: bool = False) -> None:
    """Print lines, with whatever a terminal would obey spelt out."""
    click.echo(_isolated(printable(text, keep="\n\t"), err=err), err=err)


def print_json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value).decode(), indent=2)
    # JSON lets through some characters that a terminal would obey.
    escapes = {ord(c): _json_escape(c) for c in set(text) if c != "\n" and _shown(c) != c}
    click.echo(text.translate(escapes))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, with numbers to the right and None as a dash."""
    body = list(rows)
    numeric = [any(type(row[at]) is int for row in body) for at in range(len(headings))]
    lines = [[_shown("-" if c is None else str(c)) for c in row] for row in [headings, *body]]
    widths = [max(map(_width, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = zip(map(_isolated, line), gaps, numeric, strict=True)
        click.echo("  ".join(g + c if right else c + g for c, g, right in cells).rstrip())


def _shown(text: str) -> str:
    """With escapes for what a terminal would obey, and for what its encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _isolated(text: str, *, err: bool = False) -> str:
    """Keep right-to-left text from reordering its line. A pipe gets no marks that foil a search."""
    stream = sys.stderr if err else sys.stdout
    if not (stream.isatty() and stream.encoding.lower().startswith("utf")):
        return text
    parts = enumerate(split_by_direction(text))
    return "".join(f"\u2067{part}\u2069" if at % 2 else part for at, part in parts)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from apsw.unicode import text_width

    width = text_width(text)
    return len(text) if width < 0 else width  # It has a character that is not assigned yet.


def _json_escape(character: str) -> str:
    units = character.encode("utf-16-be").hex()
    return "".join(f"\\u{units[at : at + 4]}" for at in range(0, len(units), 4))
