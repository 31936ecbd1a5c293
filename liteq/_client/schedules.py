"""Adding schedules to an App, from decorators and from a file."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any

import msgspec

from liteq._client.core import Core
from liteq._client.define import define
from liteq._client.definition import Definition, is_redefinition
from liteq._client.new_job import fill, template
from liteq._client.options import FILE_OPTIONS, SCHEDULE, TASK, ScheduleOptions, allowed, checked
from liteq._client.task import Task
from liteq._codec import Signature
from liteq._errors import ArgumentError, ConfigError, did_you_mean, refuse_unknown
from liteq._model.stored import NewJob
from liteq._schedules.cron import Cron
from liteq._schedules.schedule import Schedule
from liteq._util.checks import label

log = logging.getLogger("liteq")


def decorate(
    core: Core, fn: Callable[..., Any], timing: Cron | float, options: ScheduleOptions
) -> Task[Any, Any, Any]:
    """Schedule a function, which becomes a task if it is not one yet."""
    refuse_unknown(options, allowed(TASK | SCHEDULE), "A schedule")
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    if isinstance(fn, Task):
        refuse_unknown(given, allowed(SCHEDULE), "A schedule of an existing task")
        _add(core, [_schedule(core, given.get("name", fn.name), fn._definition, timing, given)])
        return fn
    of_task = {key: value for key, value in given.items() if key in allowed(TASK)}
    definition = define(fn, {"retries": 0, **of_task})
    own = {key: value for key, value in given.items() if key not in of_task}
    schedule = _schedule(core, definition.name, definition, timing, own)
    earlier = core.definitions.get(definition.name)
    if earlier and is_redefinition(earlier, definition):
        core.schedules.pop(schedule.name, None)
    core.register(definition)
    _add(core, [schedule])
    return Task(core, definition)


def load_file(core: Core, path: str | os.PathLike[str], *, any_task: bool = False) -> None:
    """`any_task` is for looking at a file without its App: tasks are then known by name alone."""
    from liteq._client.typed_in import as_words, read_arguments
    from liteq._schedules.file import read_schedule_file

    core.import_includes()
    schedules = []
    for entry in read_schedule_file(path, FILE_OPTIONS):
        with _at(entry.lines.get("task", entry.where)):
            if not any_task and entry.task not in core.definitions:
                advice = did_you_mean(entry.task, core.definitions)
                raise ConfigError(
                    f"No task named {entry.task!r} is registered yet (its module must be imported "
                    f"first). {advice}"
                )
        with _at(entry.lines.get("jitter", entry.where)):
            _check_jitter(entry.options.get("jitter", 0.0), entry.timing)
        with _at(entry.where, arguments=entry.lines.get("kwargs") or entry.lines.get("args")):
            definition = core.definition(entry.task)
            limit = core.config.max_payload
            words = as_words(entry.args, entry.kwargs, entry.spelling)
            args, kwargs = read_arguments(definition, *words, limit)
            given = {**entry.options, "args": args, "kwargs": kwargs}
            schedules.append(_schedule(core, entry.name, definition, entry.timing, given))
            _check_free(core, schedules[-1])
    if not schedules:
        log.warning("The schedule file %r holds no schedule.", os.fsdecode(path))
    _add(core, schedules)


@contextmanager
def _at(where: str, *, arguments: str | None = None) -> Iterator[None]:
    try:
        yield
    except ArgumentError as error:
        raise ConfigError(f"{arguments or where}: {error}") from None
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None


def _schedule(
    core: Core, name: str, definition: Definition, timing: Cron | float, given: Mapping[str, Any]
) -> Schedule:
    options = checked(given, SCHEDULE, "A schedule")
    jitter = options.get("jitter", 0.0)
    check_timing(timing, jitter)
    args, kwargs = options.get("args", ()), options.get("kwargs", {})
    if definition.retries is None:
        options.setdefault("retries", 0)

    # Made with a copy, as the real signature must not resolve its annotations this early.
    trial = replace(definition, signature=Signature(definition.name, definition.of_a_job))
    call = tuple(args), dict(kwargs)
    first = fill(template(trial, options, core.config.keep), trial, *call, core.config.max_payload)

    def make_job() -> NewJob:
        """By now the annotations resolve. Key functions are not called a second time."""
        job = template(definition, options, core.config.keep)
        job.gate, job.unique_key = first.gate, first.unique_key
        if job.extras and first.extras:
            job.extras = msgspec.structs.replace(job.extras, rule=first.extras.rule)
        if definition.unique and not definition.unique.key:
            job.unique_key = None
        return fill(job, replace(definition, gates=None), *call, core.config.max_payload)

    return Schedule(
        label(name, "name"),
        timing,
        make_job,
        pin=options.get("worker", definition.pin),
        catch_up=options.get("catch_up", "latest"),
        overlap=options.get("overlap", "skip"),
        jitter=jitter,
    )


def check_timing(timing: Cron | float, jitter: float) -> None:
    if not isinstance(timing, Cron) and timing < 0.001:
        raise ConfigError(f"An interval of {timing:g} s is too short. Give a millisecond or more.")
    _check_jitter(jitter, timing)


def _check_jitter(jitter: float, timing: Cron | float) -> None:
    if jitter and jitter >= (gap := _shortest_gap(timing)):
        raise ConfigError(
            f"jitter={jitter:g} s would let ticks run into each other, as some are only {gap:g} s "
            "apart. Give less than that."
        )


@lru_cache(maxsize=1024)
def _shortest_gap(timing: Cron | float) -> float:
    if not isinstance(timing, Cron):
        return timing
    # From a fixed date, so that what is accepted today is accepted at the next restart.
    firings = [timing.next_after(datetime(2030, 1, 1, tzinfo=UTC))]
    for _ in range(60):
        firings.append(timing.next_after(firings[-1]))
    return min(b.timestamp() - a.timestamp() for a, b in pairwise(firings))


def _check_free(core: Core, schedule: Schedule) -> None:
    other = core.schedules.get(schedule.name)
    # An app factory that runs twice loads the same schedules twice.
    if other and (other.timing, other.definition) != (schedule.timing, schedule.definition):
        raise ConfigError(f"Two schedules are named {schedule.name!r}. Give one another name.")


def _add(core: Core, schedules: Sequence[Schedule]) -> None:
    for schedule in schedules:
        _check_free(core, schedule)
    core.schedules.update({schedule.name: schedule for schedule in schedules})
