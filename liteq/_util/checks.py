"""Checks for the small values that options take: durations, counts, names and times."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from liteq._errors import ConfigError
from liteq._util.text import printable

Duration = float | timedelta

# Keeps every stored time within what `datetime` can show.
MAX_SECONDS = 1000 * 365 * 86400.0
MAX_INT = 2**31 - 1


def seconds(value: object, option: str, *, positive: bool = False) -> float:
    """A duration as seconds. Zero is allowed unless `positive`."""
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise ConfigError(f"{option}={value!r} is not a duration. Give seconds or a timedelta.")
    if not 0 <= number <= MAX_SECONDS or (positive and number == 0):
        least = "more than 0" if positive else "0 or more"
        raise ConfigError(
            f"{option}={value!r} is out of range. Give {least} seconds, and under 1,000 years."
        )
    return float(number)


def integer(value: object, option: str, *, least: int = 0, most: int = MAX_INT) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ConfigError(
            f"{option}={value!r} cannot be used. Give a whole number from {least} to {most}."
        )
    return int(value)


def label(value: object, option: str) -> str:
    """The name of a task, queue, schedule or step: short enough for an index, and printable.

    Unusual spaces and joiners count as printable, since some languages need them.
    """
    if not isinstance(value, str) or not 0 < len(value) <= 200 or printable(value) != value:
        raise ConfigError(
            f"{option}={value!r:.80} is not a name. Give 1 to 200 printable characters."
        )
    return str.__str__(value)


def queue_name(value: object, option: str = "queue") -> str:
    """A name that also fits in a list such as `--queues a,b`."""
    name = label(value, option)
    if "," in name or name != name.strip():
        raise ConfigError(f"queue={value!r} cannot be used. Leave out commas and outer spaces.")
    return name


def instant(value: object, option: str) -> float:
    """An aware datetime as a Unix time."""
    if not isinstance(value, datetime):
        raise ConfigError(f"{option}={value!r} is not a time. Give an aware datetime.")
    if value.utcoffset() is None:
        raise ConfigError(
            f"{option}={value.isoformat()} is naive, so hosts could read it differently. "
            "Give it a time zone, as in datetime.now(UTC)."
        )
    if not 2 <= value.year <= 9998:
        raise ConfigError(f"{option}={value.isoformat()} is out of range. Use the years 2 to 9998.")
    return value.timestamp()


def one_of(value: object, option: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ConfigError(
            f"{option}={value!r} cannot be used. Choose from: {', '.join(map(repr, choices))}."
        )
    return value


def names(value: object) -> list[str]:
    """A list of names. One name alone is not taken for a list of its letters."""
    if isinstance(value, str):
        return [value]
    if not isinstance(value, Iterable):
        raise ConfigError(f"{value!r} is not a list of names. Give a str or a list of them.")
    return list(value)
