"""Schedules that are made at run time: from a prepared call to a row, and from a row to its job."""

from collections.abc import Mapping
from dataclasses import replace as with_fields
from typing import Any, Literal, TypedDict
from zoneinfo import ZoneInfo

from msgspec.structs import asdict, replace

from liteq._client import schedules
from liteq._client.core import Core
from liteq._client.enqueue import Prepared
from liteq._client.options import SCHEDULE, checked
from liteq._errors import ConfigError, did_you_mean, refuse_unknown
from liteq._model.gates import is_fair, scope_and_key
from liteq._model.job import RenamedJob
from liteq._model.schedule import STORED, ScheduleRow
from liteq._model.stored import NO_EXTRAS, NewJob
from liteq._schedules.cron import Cron
from liteq._schedules.schedule import Schedule, from_row
from liteq._store.sql.stored_schedules import declared_error
from liteq._util.checks import Duration, label, seconds

_LONGEST_CRON = 1000  # Room to list every value of every field.


class StoredScheduleOptions(TypedDict, total=False):
    """The options of `App.schedule`. The task and its arguments come from the prepared call."""

    queue: str
    priority: int
    retries: int | None
    timeout: Duration | None
    worker: int | None
    expires: Duration | None
    jitter: Duration
    overlap: Literal["skip", "allow"]
    catch_up: Literal["latest", "all", "none"]


def unknown(core: Core, name: str) -> ConfigError:
    known = {*core.schedules, *core.store.schedules.names_near(name)}
    return ConfigError(f"No schedule is named {name!r}. {did_you_mean(name, known)}")


def free_name(core: Core, name: object) -> str:
    text = label(name, "name")
    if text in core.schedules:
        raise declared_error(text)
    return text


def timing_of(cron: str | None, tz: str | ZoneInfo | None, every: object) -> Cron | float:
    if (cron is None) == (every is None):
        raise ConfigError("A schedule takes either cron= or every=, and not both.")
    if isinstance(cron, str) and len(cron) > _LONGEST_CRON:
        raise ConfigError(
            f"cron {cron!r:.40} has {len(cron):,} characters. Give at most {_LONGEST_CRON:,}."
        )
    if cron is not None:
        return Cron(cron, "UTC" if tz is None else tz)
    if tz is not None:
        raise ConfigError("tz= has no effect on an interval. Leave it out, or give cron=.")
    return seconds(every, "every", positive=True)


def build(
    core: Core, name: str, call: Prepared[Any], timing: Cron | float, given: Mapping[str, Any]
) -> Schedule:
    refuse_unknown(given, StoredScheduleOptions.__annotations__, "schedule()")
    options = checked(given, SCHEDULE, "schedule()")
    jitter = options.get("jitter", 0.0)
    schedules.check_timing(timing, jitter)
    job = _with_options(_job_of(core, call), options)
    policy = options.get("catch_up", "latest"), options.get("overlap", "skip"), jitter
    return Schedule(free_name(core, name), timing, lambda: job, job.pin, *policy, stored=True)


def read(core: Core, row: ScheduleRow, successors: Mapping[str, str]) -> Schedule | None:
    """A row's schedule, or None if it cannot be read here."""
    schedule = from_row(row)
    if schedule is None or row.declared_by != STORED:
        return schedule
    stored = schedule.make_job()
    job = _for_todays_task(core, replace(stored, task=successors.get(stored.task, stored.task)))
    return with_fields(schedule, make_job=lambda: job)


def _job_of(core: Core, call: Prepared[Any]) -> NewJob:
    if not isinstance(call, Prepared) or call._core is not core:
        raise ConfigError(
            f"schedule() was given {call!r:.80}. It takes what `task.prepare(…)` returns, for a "
            "task of the same App."
        )
    job = call._job
    if call._connection is not None:
        raise ConfigError(
            "The call was prepared with connection=, which later ticks cannot use. "
            "Give connection= to schedule() itself."
        )
    if job.delay or job.run_at is not None or job.expires_at is not None:
        raise ConfigError(
            "The call was prepared with delay=, run_at= or a date in expires=, and one time would "
            "not suit every tick. Leave it out: cron= or every= says when the job runs."
        )
    if job.extras and job.extras.parents:
        raise ConfigError(
            "The call was prepared with after=, but a schedule outlasts those jobs. Leave it out."
        )
    return job


def _with_options(job: NewJob, options: Mapping[str, Any]) -> NewJob:
    extras = {key: options[key] for key in ("retries", "timeout") if key in options}
    queue, priority = options.get("queue", job.queue), options.get("priority", job.priority)

    def moved(gate: str) -> str:
        """The key of a `fair=` gate begins with the job's queue and priority."""
        scope, key = scope_and_key(gate)
        return "\t".join([scope + queue, str(priority), key.split("\t", 2)[2]])

    gates = [moved(gate) if is_fair(gate) else gate for gate in (job.gate or "").split("\n")]
    return replace(
        job,
        queue=queue,
        priority=priority,
        gate="\n".join(gates) or None,
        pin=options.get("worker", job.pin),
        expires_in=options.get("expires", job.expires_in),
        simple=job.simple and "expires" not in options,
        extras=replace(job.extras or NO_EXTRAS, **extras),
    )


def _for_todays_task(core: Core, job: NewJob) -> NewJob:
    """The call may be many deploys old. A limit that is new or changed is applied at the claim."""
    definition = core.definitions.get(job.task)
    if definition is None:
        return job
    extras = job.extras or NO_EXTRAS
    if extras.retries is None and definition.retries is None:
        extras = replace(extras, retries=0)  # As for a declared schedule.
    if definition.gates is None:
        job, extras = replace(job, gate=None), replace(extras, rule=None)
    if job.unique_key is not None:
        unique = definition.unique
        joins_waiting = bool(unique and unique.joins_waiting)
        debounce = unique.debounce if unique else None
        extras = replace(extras, joins_waiting=joins_waiting, debounce=debounce)
        fields: dict[str, Any] = {**asdict(job), "aliases": definition.aliases}
        job = RenamedJob(**fields)
    return replace(job, task=definition.name, extras=extras)
