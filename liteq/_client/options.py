"""Every option of a task, a job or a schedule: how it is checked, and where it may be given.

A new option needs a row in `_TABLE`, and a line in the TypedDict of each place that takes it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from enum import Flag, auto
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypedDict

from liteq._client.info import METADATA
from liteq._client.job import Job, job_id
from liteq._client.limit import Limit, key_function, key_text
from liteq._client.retry import Backoff, as_backoff
from liteq._errors import ConfigError, refuse_unknown
from liteq._util.checks import (
    MAX_INT,
    Duration,
    instant,
    integer,
    label,
    names,
    one_of,
    queue_name,
    seconds,
)
from liteq._util.notation import parse_duration, parse_integer


class _SharedOptions(TypedDict, total=False):
    name: str | None
    aliases: Sequence[str]
    queue: str
    priority: int
    retries: int | None
    backoff: Backoff | Duration | None
    timeout: Duration | None
    keep: Duration | None
    worker: int | None
    unique: bool | Literal["waiting"]
    unique_key: Callable[..., object] | None
    max_wait: Duration | None
    limit: Limit | Sequence[Limit] | None
    fair: Callable[..., object] | None
    executor: Literal["thread", "process"] | None


class TaskOptions(_SharedOptions, total=False):
    debounce: Duration | None


class BatchOptions(_SharedOptions, total=False):
    size: int


class JobOptions(TypedDict, total=False):
    delay: Duration | None
    run_at: datetime | None
    priority: int | None
    queue: str | None
    retries: int | None
    timeout: Duration | None
    expires: Duration | datetime | None
    unique_key: object
    after: Job[Any] | int | Iterable[Job[Any] | int] | None
    regardless: bool | None
    metadata: Mapping[str, Any] | None
    tags: str | Iterable[str] | None
    connection: object


class ScheduleOptions(TaskOptions, total=False):
    catch_up: Literal["latest", "all", "none"]
    overlap: Literal["skip", "allow"]
    jitter: Duration
    expires: Duration | None
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class GivenTo(Flag):
    """Where an option may be given."""

    TASK = auto()  # `App.task`, and a schedule's decorator on a function that is no task yet.
    USING = auto()  # `Task.using`, which `liteq enqueue` and Django's `enqueue` call too.
    SCHEDULE = auto()  # `App.cron` and `App.every`.
    DJANGO = auto()  # `liteq.contrib.django.options`.
    SETTINGS = auto()  # Defaults for all Django tasks, in the TASKS setting.
    BATCHED = auto()  # `App.batched`.


TASK, USING, SCHEDULE, DJANGO, SETTINGS, BATCHED = GivenTo


class Option(NamedTuple):
    name: str
    places: GivenTo
    check: Callable[[Any, str], Any]  # Given the value and the name, it returns what to keep.
    parse: Callable[[str, str], Any] | None = None  # From text, if the schedule file takes it.


def _choice(*choices: str) -> Callable[[Any, str], str]:
    return lambda value, name: one_of(value, name, *choices)


def _instance(kind: Any, refusal: str) -> Callable[[Any, str], Any]:
    def check(value: object, name: str) -> object:
        if not isinstance(value, kind):
            raise ConfigError(refusal.format(value))
        return value

    return check


def _expiry(value: object, name: str) -> float | datetime:
    if not isinstance(value, datetime):
        return _positive(value, name)
    instant(value, name)
    return value


def _parents(after: object, name: str) -> tuple[int, ...]:
    jobs = list(after) if isinstance(after, Iterable) and not isinstance(after, str) else [after]
    for job in jobs:
        if isinstance(job, Job) and job._forgotten:
            raise ConfigError(
                f"after= names job {job.id}, whose task has keep=0 and so leaves no trace of its "
                "success. Give that task a longer `keep`."
            )
    return tuple(map(job_id, jobs))


def _tags(value: object, name: str) -> tuple[str, ...]:
    tags = sorted({label(tag, name) for tag in names(value)})
    if len(tags) > _MOST_TAGS:
        raise ConfigError(f"tags= has {len(tags):,} tags. Give at most {_MOST_TAGS}.")
    for tag in tags:
        if tag != tag.strip():
            raise ConfigError(f"The tag {tag!r} cannot be used. Leave out its outer spaces.")
    return tuple(tags)


def _limits(value: object, name: str) -> tuple[Limit, ...]:
    limits = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(limit, Limit) for limit in limits):
        raise ConfigError(
            f"limit={value!r} cannot be used. Give liteq.Limit(running=…), or a list of those."
        )
    return limits


def _unique(value: object, name: str) -> object:
    if not (isinstance(value, bool) or value == "waiting"):
        raise ConfigError('unique= takes True, False or "waiting". For a key, give unique_key=.')
    return value


def _lower(text: str, name: str) -> str:
    return text.lower()


_positive = partial(seconds, positive=True)
_priority = partial(integer, least=-MAX_INT)
_BAD_METADATA = "metadata={!r:.80} cannot be used. Give a dict."
_BAD_CALL = "A schedule's args= is a list or tuple, and its kwargs= is a dict."
_LARGEST_BATCH = 10_000
_MOST_TAGS = 100
_TASKS = TASK | BATCHED
_ANYWHERE = _TASKS | USING | SCHEDULE | DJANGO | SETTINGS

_TABLE = (
    Option("name", _TASKS | SCHEDULE, label),
    Option("aliases", _TASKS | DJANGO, lambda v, name: tuple(label(a, name) for a in names(v))),
    Option("queue", _TASKS | USING | SCHEDULE, queue_name, label),
    Option("priority", _TASKS | USING | SCHEDULE, _priority, parse_integer),
    Option("retries", _ANYWHERE, integer, parse_integer),
    Option("backoff", _TASKS | DJANGO | SETTINGS, lambda value, _: as_backoff(value)),
    Option("timeout", _ANYWHERE, _positive, partial(parse_duration, short=True)),
    Option("keep", _TASKS | DJANGO, seconds),
    Option("worker", _TASKS | SCHEDULE | DJANGO, partial(integer, least=1), parse_integer),
    Option("unique", _TASKS | DJANGO, _unique),
    Option("unique_key", _TASKS | DJANGO, key_function),
    Option("debounce", TASK | DJANGO, _positive),
    Option("max_wait", _TASKS | DJANGO, seconds),
    Option("size", BATCHED, partial(integer, least=1, most=_LARGEST_BATCH)),
    Option("limit", _TASKS | DJANGO, _limits),
    Option("fair", _TASKS | DJANGO, key_function),
    Option("executor", _TASKS | DJANGO, _choice("thread", "process")),
    Option("delay", USING, seconds),
    Option("run_at", USING, instant),
    Option("expires", USING, _expiry),
    Option("unique_key", USING, key_text),
    Option("after", USING, _parents),
    Option("regardless", USING, lambda value, _: bool(value)),
    Option("metadata", USING, _instance(Mapping, _BAD_METADATA)),
    Option("tags", USING, _tags),
    Option("connection", USING, lambda value, _: value),
    Option("expires", SCHEDULE, _positive, parse_duration),  # One time would not suit every tick.
    Option("jitter", SCHEDULE, seconds, parse_duration),
    Option("overlap", SCHEDULE, _choice("skip", "allow"), _lower),
    Option("catch_up", SCHEDULE, _choice("latest", "all", "none"), _lower),
    Option("args", SCHEDULE, _instance(list | tuple, _BAD_CALL)),
    Option("kwargs", SCHEDULE, _instance(Mapping, _BAD_CALL)),
)


@cache
def allowed(places: GivenTo) -> Mapping[str, Option]:
    """The options that any of these places takes, by name."""
    return {option.name: option for option in _TABLE if option.places & places}


def checked(given: Mapping[str, Any], place: GivenTo, owner: str) -> dict[str, Any]:
    """The options as they are kept. One that is None counts as left out."""
    options = allowed(place)
    refuse_unknown(given, options, owner)
    return {
        name: options[name].check(value, name) for name, value in given.items() if value is not None
    }


def _from_text(text: str, name: str) -> Any:
    option = allowed(SCHEDULE)[name]
    assert option.parse
    return option.check(option.parse(text, name), name)


FILE_OPTIONS = {option.name: _from_text for option in _TABLE if option.parse}


def merged(earlier: Mapping[str, Any], given: JobOptions, max_payload: int) -> dict[str, Any]:
    """Check the options of one `using`, and lay them over those of an earlier one."""
    new = checked(given, USING, "using()")
    if "metadata" in new:
        new["metadata"] = METADATA.encode_result(dict(new["metadata"]) or None, max_payload)
    if "delay" in new and "run_at" in new:
        raise ConfigError("delay= and run_at= both say when to run. Give one of them.")
    retimed = "delay" in new or "run_at" in new
    kept = {k: v for k, v in earlier.items() if not (retimed and k in ("delay", "run_at"))}
    return kept | new
