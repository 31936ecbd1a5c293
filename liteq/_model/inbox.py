"""Calls whose writers did not know their task: rows of the inbox, and jobs from `app.ref`."""

import re
from datetime import UTC, datetime

from msgspec import Struct

from liteq._errors import ConfigError
from liteq._model.stored import Failure, NewJob
from liteq._util.checks import MAX_INT, instant, integer
from liteq._util.notation import parse_integer, parse_time

Text = bytes | str | None


class InboxRow(Struct, gc=False):
    """A row as it was written. Only its id and its task can be trusted."""

    id: int
    task: str
    args: Text
    kwargs: Text
    queue: Text
    priority: int | Text
    run_at: Text
    unique_key: Text


class Arrival(Struct, gc=False):
    """The job that a row of the inbox becomes. With a `failure`, that job is dead."""

    row: int
    job: NewJob
    failure: Failure | None = None


class Accepted(Struct):
    rows: int  # How many became jobs here. Another worker may have taken the rest.
    dead: dict[int, Arrival]  # By the job's id.


class UnkeyedJob(Struct, gc=False):
    """A stored job of a unique task, which has no unique key yet."""

    id: int
    queue: str
    priority: int
    payload: bytes | str


def read_text(stored: Text, column: str) -> str | None:
    """An empty column counts as left out."""
    try:
        return (stored.decode() if isinstance(stored, bytes) else stored) or None
    except UnicodeDecodeError:
        raise ConfigError(f"{column}={stored!r:.80} is not text. Write it in UTF-8.") from None


def read_priority(stored: int | Text) -> int | None:
    if (text := str(stored) if isinstance(stored, int) else read_text(stored, "priority")) is None:
        return None
    return integer(parse_integer(text, "priority"), "priority", least=-MAX_INT)


def read_time(stored: Text) -> datetime | None:
    """A time with no zone is in UTC, as those of SQLite's own functions are."""
    if (text := read_text(stored, "run_at")) is None:
        return None
    # Python would take some Unix times for dates.
    if not re.match(r"\s*(\d{4}-|\d{8}T)", text) or (at := parse_time(text)) is None:
        raise ConfigError(
            f"run_at={text!r:.80} is not a time. Write it in ISO 8601, as in 2030-01-31T09:00Z."
        )
    return datetime.fromtimestamp(instant(at.replace(tzinfo=at.tzinfo or UTC), "run_at"), UTC)
