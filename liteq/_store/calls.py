"""The changes that can commit with a caller's transaction."""

from collections.abc import Mapping, Sequence

from liteq._model.job import Inserted
from liteq._model.stored import NewJob, Wakeup
from liteq._store.borrowed import Command
from liteq._store.sql import commands, insert, payloads, rows, signals, steps
from liteq._store.sql.steps import Replay, Result, StepLocation
from liteq._store.sql.tx import Tx


def enqueue(jobs: Sequence[NewJob]) -> Command[Inserted]:
    first, *others = jobs
    extras = rows.extras(first)
    other_tables = first.gate or rows.waits_for(first) or extras.tags or payloads.is_long(first)
    return Command(
        lambda tx: insert.insert(tx, jobs),
        Wakeup.WORK,
        savepoint=bool(others or other_tables or extras.joins_waiting),
        plan=lambda now: insert.plan(jobs, now),
    )


def cancel(job_id: int, keep: float) -> Command[tuple[bool, bool]]:
    """Gives whether the job is cancelled, and whether it exists."""
    return Command(
        lambda tx: (bool(commands.cancel(tx, [job_id], keep)), commands.exists(tx, job_id)),
        Wakeup.WORK | Wakeup.CONTROL,
    )


def retry(
    job_id: int, renamed: Mapping[str, str]
) -> Command[tuple[tuple[list[int], dict[int, int]], bool]]:
    """Gives ((retried ids, {refused id: holder of its unique key}), whether the job exists)."""
    return Command(
        lambda tx: (commands.retry(tx, [job_id], renamed), commands.exists(tx, job_id)), Wakeup.WORK
    )


def restart(
    job_id: int, renamed: Mapping[str, str], keep: float
) -> Command[tuple[tuple[list[int], dict[int, int]], bool]]:
    """Gives what `retry` does."""
    return Command(
        lambda tx: (commands.restart(tx, job_id, renamed, keep), commands.exists(tx, job_id)),
        Wakeup.WORK | Wakeup.CONTROL,
    )


def signal(job_id: int, name: str, body: str | None, key: str | None) -> Command[tuple[bool, bool]]:
    """Gives whether the job has the signal, and whether it exists."""

    def send(tx: Tx) -> tuple[bool, bool]:
        sent = signals.send(tx, job_id, name, body, key)
        return sent, sent or commands.exists(tx, job_id)

    return Command(send, Wakeup.WORK)


# A step has a savepoint of its own, which lasts from one of these commands to the next.


def begin_step(place: StepLocation, name: str) -> Command[Replay | None]:
    return Command(lambda tx: steps.begin(tx, place, name), savepoint=False, only_inside=True)


def record_step(place: StepLocation, name: str, result: str | None) -> Command[list[Result]]:
    return Command(
        lambda tx: steps.record(tx, place, name, result), savepoint=False, only_inside=True
    )


def end_step(*, keep: bool) -> Command[None]:
    return Command(lambda tx: steps.end(tx, keep), savepoint=False, only_inside=True)


def keep_claim(job_id: int, token: int) -> Command[bool]:
    return Command(
        lambda tx: steps.keep_claim(tx, job_id, token), savepoint=False, only_inside=True
    )
