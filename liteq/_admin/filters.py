"""Choosing jobs."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from liteq._admin import searches
from liteq._client.job import Job, job_id
from liteq._client.limit import key_text
from liteq._errors import ConfigError, did_you_mean, refuse_unknown
from liteq._model.job import STATES, State
from liteq._model.reports import JobFilter
from liteq._util.checks import Duration, names, one_of, seconds
from liteq._util.text import printable

Order = Literal["newest", "oldest"]

_MODULE = re.compile(r"^(?:(?:\w+|<locals>)\.)+(?=\w)")


class Filter(TypedDict, total=False):
    ids: Iterable[Job[Any] | int] | None
    state: State | Iterable[State] | None  # Any of several.
    queue: str | None
    task: str | None  # With its module, or without.
    error: str | None  # The class name of a dead job's error.
    containing: str | None  # Text in the arguments.
    older_than: Duration | None  # Since it finished or, if it has not, was enqueued.
    before: int | None  # Only lower ids. For the next page, give the last id of this one.
    above: int | None  # Only higher ids, for the next page when the oldest come first.
    tag: str | Iterable[str] | None  # All of several.
    unique_key: object
    parent: Job[Any] | int | None  # Jobs that depend on this one, or that it gathers.
    metadata: Mapping[str, Any] | None  # With all of these items.
    error_containing: str | None  # Text in the latest error.


def read_filter(given: Mapping[str, Any]) -> JobFilter:
    refuse_unknown(given, Filter.__annotations__, "A filter")
    read = {key: _check(key, value) for key, value in given.items() if value is not None}
    texts = [read.pop(key) for key in ("containing", "metadata", "error_containing") if key in read]
    if ": " in read.get("error", ""):  # As a row shows it. No class has such a name.
        texts.append(searches.in_error(read["error"]))
        read["error"] = read["error"].partition(": ")[0]
    return JobFilter(tags=read.pop("tag", ()), searches=tuple(texts), **read)


def is_ascending(order: object, option: str = "order") -> bool:
    return one_of(order, option, "newest", "oldest") == "oldest"


def read_states(texts: Iterable[str]) -> list[str] | None:
    """States as they are typed, perhaps several between commas."""
    return [state.strip().lower() for text in texts for state in text.split(",")] or None


def read_items(texts: Iterable[str], option: str) -> dict[str, str]:
    """Metadata as it is typed, each item as NAME=VALUE."""
    items = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and name.strip()):
            raise ConfigError(f"{option} {text!r:.80} cannot be used. Write it as NAME=VALUE.")
        items[name.strip()] = value.strip()
    return items


def _check(option: str, value: Any) -> Any:
    match option:
        case "ids" if not isinstance(value, Iterable):
            raise ConfigError(f"ids={value!r:.80} is not a list. Give a list of jobs or ids.")
        case "ids":
            return tuple(sorted({job_id(job) for job in value}))
        case "before" | "above" | "parent":
            return job_id(value)
        case "older_than":
            return seconds(value, option)
        case "state":
            return _states(_some(option, names(value) if isinstance(value, Iterable) else [value]))
        case "tag":
            return tuple({_trimmed(option, tag): 0 for tag in _some(option, names(value))})
        case "unique_key":
            return key_text(value, option)
        case "metadata" if not (isinstance(value, Mapping) and all(type(k) is str for k in value)):
            raise ConfigError(f"metadata={value!r:.80} cannot be used. Give a dict with str keys.")
        case "metadata":
            return searches.in_metadata(dict(_some(option, list(value.items()))))
        case "containing":
            return searches.in_arguments(_text(option, value))
        case "error_containing":
            return searches.in_error(_text(option, value))
        case "error":  # A traceback prints the class with its module, which is not stored.
            return _MODULE.sub("", _trimmed(option, value))
        case "task":  # It may have outer spaces of its own, which the store can tell.
            return _text(option, value)
    return _trimmed(option, value)


def _some(option: str, values: list[Any]) -> list[Any]:
    # Taken for no filter, a list that happens to be empty would cancel or purge everything.
    if not values:
        raise ConfigError(f"{option}= is empty. Give at least one, or leave it out.")
    return values


def _states(given: list[Any]) -> State | tuple[State, ...]:
    for state in given:
        if state not in STATES:
            raise ConfigError(f"{state!r:.80} is not a state. {did_you_mean(state, STATES)}")
    states = tuple(state for state in STATES if state in given)
    return states[0] if len(states) == 1 else states


def _text(option: str, value: object) -> str:
    if not (isinstance(value, str) and value and printable(value) == value):
        raise ConfigError(f"{option}={value!r:.80} cannot be used. Give printable text.")
    return str.__str__(value)


def _trimmed(option: str, value: object) -> str:
    return (text := _text(option, value)).strip() or text
