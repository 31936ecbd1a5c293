"""A gather: enqueueing a job's children once, and reading how they ended."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NoReturn

import msgspec

from liteq._client import enqueue
from liteq._client.core import Core
from liteq._client.job import error_of
from liteq._client.steps import Steps
from liteq._client.waits import Answer, Look, note
from liteq._codec import preview_call
from liteq._errors import (
    ConfigError,
    JobCancelled,
    JobFailed,
    LiteqError,
    ResultUnavailable,
)
from liteq._model.job import FINISHED, Inserted, State
from liteq._model.reports import JobRow
from liteq._model.stored import NewJob
from liteq._model.waits import MOST_CHILDREN, WaitKey, WaitRow
from liteq._util.text import shorten

Children = dict[int, tuple[State, JobRow] | None]

_ERRORS: dict[str, type[LiteqError]] = {
    error.__name__: error for error in (JobFailed, JobCancelled, ResultUnavailable)
}
_LONGEST_MESSAGE = 500

# By a child's id, the name of its error's class and the message.
_read_errors = msgspec.json.Decoder(dict[int, tuple[str, str]]).decode


def gathering(core: Core, children: Iterable[Any], return_exceptions: bool) -> Look[list[Any]]:
    if not isinstance(children, Iterable):
        raise ConfigError(f"gather was given {children!r:.80}. Give it a list of prepared jobs.")
    jobs = []
    for child in children:
        jobs.append(_checked(core, child))
        if len(jobs) > MOST_CHILDREN:
            raise ConfigError(
                f"gather takes at most {MOST_CHILDREN:,} children. Gather fewer, and have each of "
                "those gather a share."
            )
    return partial(_gather, jobs=jobs, return_exceptions=return_exceptions)


def _checked(core: Core, child: object) -> NewJob:
    if not isinstance(child, enqueue.Prepared) or child._core is not core:
        raise ConfigError(
            f"gather was given {child!r:.80}. It takes what `task.prepare(…)` returns, for tasks "
            "of the job's own App."
        )
    if child._connection is not None:
        problem = "has connection=, and children commit with the gather's record. Leave that out"
        raise _refusal(child._job, problem)
    return child._job


def _require_gatherable(job: NewJob) -> None:
    """Not for a replay: a task's options may have changed since its children were enqueued."""
    if job.unique_key is not None:
        problem = "is unique, so another job could stand in for it. Gather a task that is not"
        raise _refusal(job, problem)
    if job.extras and job.extras.keep == 0:
        raise _refusal(job, "has keep=0, so it leaves no result. Give its task a longer `keep`")


def _refusal(job: NewJob, problem: str) -> ConfigError:
    return ConfigError(f"{job.task} cannot be gathered: it {problem}.")


def _gather(
    steps: Steps, key: WaitKey, record: WaitRow | None, jobs: list[NewJob], return_exceptions: bool
) -> Answer[list[Any]]:
    core, waits, claim = steps.core, steps.core.store.waits, (steps.claim.id, steps.claim.token)
    if key.number:
        raise ConfigError(
            f"Job {steps.claim.id} has two gathers named {key.name!r}. Give each its own name, as "
            f'in f"{key.name}-{{number}}".'
        )
    if record is None and jobs:
        for job in jobs:
            _require_gatherable(job)
        enqueue.submit_with(core, jobs, partial(_spawn, steps, key.name))
        return None
    children = waits.children(steps.claim.id, key.name)
    if misfit := _misfit(core, jobs, children):
        raise steps.misfit(f"gather({key.name!r}) {misfit}")
    if record is None or record.ended_at is None:
        unfinished = [id for id, found in children.items() if found and found[0] not in FINISHED]
        if unfinished:
            note(steps, waits.wait_again(*claim, key.name, unfinished))
            return None
        if not (concluded := waits.conclude(*claim, key.name, _errors_of(children))):
            raise JobCancelled(f"Job {claim[0]} was told to stop, so gather({key.name!r}) ends.")
        record = note(steps, concluded)
    stored = _read_errors(record.result or "{}")
    errors = {id: _ERRORS[name](message) for id, (name, message) in stored.items()}
    if errors and not return_exceptions:
        return partial(_raise_first, steps, key, errors, len(jobs))
    results = [
        errors.get(id) or _result(core, job.task, id, found)
        for job, (id, found) in zip(jobs, children.items(), strict=True)
    ]
    return lambda: results


def _raise_first(steps: Steps, key: WaitKey, errors: dict[int, LiteqError], total: int) -> NoReturn:
    first = errors[min(errors)]
    if len(errors) > 1:
        first.args = (f"{first} ({len(errors):,} of {total:,} children ended badly)",)
    steps.history.final_errors.append(first)
    steps.history.reopening_errors.append((first, key))
    raise first


def _spawn(steps: Steps, name: str, jobs: Sequence[NewJob]) -> Inserted:
    claim = steps.claim
    if (ids := steps.core.store.waits.spawn(claim.id, claim.token, name, jobs)) is None:
        raise JobCancelled(f"Job {claim.id} was told to stop, so gather({name!r}) does not begin.")
    return Inserted(ids)


def _errors_of(children: Children) -> str | None:
    errors = {}
    for id, found in children.items():
        if error := error_of(*found) if found else _deleted(id):
            errors[id] = type(error).__name__, shorten(str(error), _LONGEST_MESSAGE)
    return msgspec.json.encode(errors).decode() if errors else None


def _result(core: Core, task: str, id: int, found: tuple[State, JobRow] | None) -> Any:
    if found is None:
        raise _deleted(id)
    return core.definition(task).signature.decode_result(found[1].result)


def _deleted(id: int) -> JobFailed:
    return JobFailed(f"Job {id} no longer exists.")


def _misfit(core: Core, jobs: list[NewJob], children: Children) -> str | None:
    """How the calls that the code now makes differ from those that were enqueued."""
    if len(jobs) != len(children):
        return f"had {len(children):,} children, and now has {len(jobs):,}"
    is_same_task = cache(partial(_is_same_task, core))
    for job, found in zip(jobs, children.values(), strict=True):
        if found is None:
            continue
        if not (is_same_task(job.task, (row := found[1]).task) and _is_same_call(core, job, row)):
            was, now = preview_call(row.payload or "", 100), preview_call(job.payload, 100)
            return f"enqueued {row.task}({was}) where it now has {job.task}({now})"
    return None


def _is_same_task(core: Core, now: str, was: str) -> bool:
    if core.renamed.get(now, now) == core.renamed.get(was, was):
        return True
    # During a deploy, newer code may have enqueued the child under a name that we do not know.
    return was not in core.definitions and core.store.workers.are_one_task(now, was)


def _is_same_call(core: Core, job: NewJob, row: JobRow) -> bool:
    stored = row.payload or ""
    if stored == (job.payload.encode() if isinstance(stored, bytes) else job.payload):
        return True
    # The order of a set differs between processes, and an argument may have become a keyword.
    signature = core.definition(job.task).signature
    with suppress(LiteqError):
        calls = map(signature.decode_call, (stored, job.payload))
        return len({signature.fingerprint(tuple(args), kwargs) for args, kwargs in calls}) == 1
    return False
