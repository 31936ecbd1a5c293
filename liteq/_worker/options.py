"""A worker's options, from its arguments or else from LITEQ_* variables."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypedDict

from liteq._errors import ConfigError, refuse_unknown
from liteq._util.checks import Duration, integer, names, one_of, queue_name, seconds
from liteq._util.notation import parse_duration, read_variable, refuse_placeholder, unquoted
from liteq._worker.child_limits import memory_size

log = logging.getLogger("liteq")


class Tuning(TypedDict, total=False):
    poll_interval: Duration | None
    heartbeat_interval: Duration | None
    stale_after: Duration | None
    drain_timeout: Duration | None
    prefetch: int | None
    max_child_jobs: int | None
    max_child_memory: int | str | None
    loop: Literal["asyncio", "uvloop", "trio"] | None


class WorkerOptions(Tuning, total=False):
    concurrency: int | None
    queues: Iterable[str] | None


@dataclass(frozen=True)
class Settings:
    """A worker's options, checked and with their defaults."""

    concurrency: int
    queues: frozenset[str] | None
    poll_interval: float
    heartbeat_interval: float
    stale_after: float
    drain_timeout: float
    prefetch: int
    max_child_jobs: int | None
    max_child_memory: int | None
    loop: str
    index: int | None
    count: int | None
    isolated: frozenset[int]


def resolve(options: WorkerOptions, environ: Mapping[str, str] = os.environ) -> Settings:
    refuse_unknown(options, WorkerOptions.__annotations__, "Worker")
    given: Mapping[str, Any] = options

    def pick(option: str, parse: Callable[[str, str], Any], default: Any) -> Any:
        if given.get(option) is not None:
            return given[option]
        variable = f"LITEQ_{option.upper()}"
        text = read_variable(variable, environ)
        return parse(text, variable) if text else default

    def duration(option: str, default: float | None) -> Any:
        value = pick(option, partial(parse_duration, short=True), default)
        return None if value is None else seconds(value, option, positive=option != "drain_timeout")

    stale_after = duration("stale_after", None)
    heartbeat = duration("heartbeat_interval", min(10.0, (stale_after or 60.0) / 6))
    stale_after = stale_after or max(60.0, 3 * heartbeat)
    if stale_after <= heartbeat:
        raise ConfigError(
            f"stale_after={stale_after:g} is not above heartbeat_interval={heartbeat:g}, so live "
            "workers would be given up for dead. Make it several times as long."
        )
    index, count = pick("worker_index", _number, None), pick("worker_count", _number, None)
    if (index is None) != (count is None) or (index and index > count):
        raise ConfigError(
            f"LITEQ_WORKER_INDEX is {index} and LITEQ_WORKER_COUNT is {count}. Set both or "
            "neither, with the index from 1 to the count."
        )
    loop = pick("loop", lambda text, _: text.lower(), "asyncio")
    jobs = pick("max_child_jobs", _number, None)
    memory = pick("max_child_memory", memory_size, None)
    return Settings(
        concurrency=integer(pick("concurrency", _number, 10), "concurrency", least=1),
        queues=_queues(pick("queues", lambda text, _: text, None)),
        poll_interval=duration("poll_interval", 5.0),
        heartbeat_interval=heartbeat,
        stale_after=stale_after,
        drain_timeout=duration("drain_timeout", 25.0),
        prefetch=integer(pick("prefetch", partial(_number, least=0), 500), "prefetch", least=0),
        max_child_jobs=None if jobs is None else integer(jobs, "max_child_jobs", least=1),
        max_child_memory=None if memory is None else memory_size(memory, "max_child_memory"),
        loop=one_of(loop, "loop", "asyncio", "uvloop", "trio"),
        index=index,
        count=count,
        isolated=frozenset(pick("isolated_workers", _numbers, ())),
    )


def refuse_fixed_slot(runner: str) -> None:
    """For runners that fork, whose children would all inherit the one number."""
    if any(read_variable(f"LITEQ_WORKER_{part}") for part in ("INDEX", "COUNT")):
        raise ConfigError(
            f"LITEQ_WORKER_INDEX and LITEQ_WORKER_COUNT fix one worker's slot, and {runner} starts "
            "several workers. Unset them: each worker then takes a free slot."
        )


def _number(text: str, variable: str, least: int = 1) -> int:
    is_number = text.isascii() and text.isdigit() and len(text) < 12
    return integer(int(text) if is_number else text, variable, least=least)


def _numbers(text: str, variable: str) -> list[int]:
    return [_number(part, variable) for part in " ".join(_split(text)).split()]


def _split(text: str) -> list[str]:
    """The items of `a, b`, `"a,b"` or `["a", "b"]`."""
    if (text := unquoted(text)).startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [item for item in map(unquoted, text.split(",")) if item]


def _queues(value: object) -> frozenset[str] | None:
    if value is None:
        return None
    if isinstance(value, str):
        refuse_placeholder(value, "The list of queues")
        value = _split(value)
        for name in value:
            # Each is a valid name, so it cannot be refused.
            if re.search(r"[ ;]|.\*|\*.|^all$", name):
                log.warning(
                    "The worker serves a queue whose exact name is %r. Separate names with "
                    "commas, or give * alone for all queues: there are no other patterns.",
                    name,
                )
    if not (queues := frozenset(queue_name(name) for name in names(value))):
        raise ConfigError("queues= is empty, so no job would run. Leave it out for all queues.")
    return None if "*" in queues else queues
