"""A handle on a job."""

import math
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from time import monotonic
from typing import Any, Generic, TypeVar, cast

from liteq._client.blocking import Blocking
from liteq._client.core import Core
from liteq._client.info import JobInfo, info_of
from liteq._client.limit import key_text
from liteq._codec.signals import encode_signal
from liteq._errors import (
    ConfigError,
    JobCancelled,
    JobFailed,
    JobNotFound,
    LiteqError,
    ResultTimeout,
    ResultUnavailable,
)
from liteq._model.job import FINISHED, State
from liteq._model.reports import JobFilter, JobRow
from liteq._model.stored import read_extras
from liteq._store import calls
from liteq._store.borrowed import Command
from liteq._store.store import Store
from liteq._store.watcher import Change, Watch, snapshot_of
from liteq._util.checks import Duration, label, seconds
from liteq._util.threads import off_loop
from liteq._util.waiting import AsyncWait, Wait

T_co = TypeVar("T_co", covariant=True)

_Retried = tuple[list[int], dict[int, int]]  # As `calls.retry` gives it.


class Job(Generic[T_co]):
    """A job's id, and the means to ask the store about it.

    `duplicate` is true if enqueueing found an unfinished job with the same unique key, and
    returned that one.
    """

    __slots__ = ("_core", "_forgotten", "duplicate", "id")

    def __init__(self, core: Core, id: int, duplicate: bool = False, forgotten: bool = False):
        self.id = id
        self.duplicate = duplicate
        self._core = core
        self._forgotten = forgotten  # Its task has keep=0.

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and (self._core, self.id) == (other._core, other.id)

    def __hash__(self) -> int:
        return hash(self.id)

    def result(self, timeout: Duration | None = None) -> T_co:
        """Wait for the job to finish, for at most `timeout` seconds, and return its result."""
        since, deadline = self._begin_wait(timeout)
        blocking = Blocking(self._core, self.id)
        try:
            while not (found := self._look(timeout, deadline)):
                if monotonic() >= blocking.look_at:
                    blocking.look()
                self._core.store.jobs.watcher.submit(Watch(self.id, since, wait := Wait()))
                wait.wait(max(0.0, min(deadline, blocking.look_at) - monotonic()))
        finally:
            blocking.end()
        return cast(T_co, found[0])

    async def aresult(self, timeout: Duration | None = None) -> T_co:
        import anyio

        since, deadline = self._begin_wait(timeout)
        blocking = Blocking(self._core, self.id)
        try:
            while not (found := await off_loop(self._look, timeout, deadline)):
                if monotonic() >= blocking.look_at:
                    await off_loop(blocking.look)
                self._core.store.jobs.watcher.submit(Watch(self.id, since, wait := AsyncWait()))
                with anyio.move_on_after(min(deadline, blocking.look_at) - monotonic()):
                    await wait.wait()
        finally:
            if blocking.recorded:
                with anyio.move_on_after(1, shield=True):
                    await off_loop(blocking.end)
        return cast(T_co, found[0])

    def watch(self, timeout: Duration | None = None) -> Iterator[JobInfo]:
        """The job's info now and after each change, until it ends.

        It raises ResultTimeout if the job has not ended after `timeout` seconds.
        Changes that come within 50 ms of each other may be seen as one.
        """
        deadline, last = _deadline(timeout), None
        while True:
            info, mark = self._next_info(last, timeout, deadline)
            if info != last:
                yield (last := info)
            if info.state in FINISHED:
                return
            self._before_watching(timeout)
            self._core.store.jobs.changes.submit(Change(self.id, mark, wait := Wait()))
            wait.wait(max(0.0, deadline - monotonic()))

    async def awatch(self, timeout: Duration | None = None) -> AsyncIterator[JobInfo]:
        import anyio

        deadline, last = _deadline(timeout), None
        while True:
            info, mark = await off_loop(self._next_info, last, timeout, deadline)
            if info != last:
                yield (last := info)
            if info.state in FINISHED:
                return
            self._before_watching(timeout)
            self._core.store.jobs.changes.submit(Change(self.id, mark, wait := AsyncWait()))
            with anyio.move_on_after(deadline - monotonic()):
                await wait.wait()

    def _next_info(
        self, last: JobInfo | None, timeout: Duration | None, deadline: float
    ) -> tuple[JobInfo, object]:
        try:
            state, row = self._row()
        except JobNotFound:
            if last is None or not self._forgotten:
                raise
            return replace(last, state="done", error=None, due_at=None), None
        self._forgotten = read_extras(row.extras).keep == 0  # Then its success deletes it.
        if last and state not in FINISHED and monotonic() >= deadline:
            raise _timed_out(self._core, state, row, timeout)
        return info_of(state, row, self._core), snapshot_of(state, row)

    def _before_watching(self, timeout: Duration | None) -> None:
        if timeout is None:
            self._core.store.jobs.before_endless_wait(self.id)

    def info(self) -> JobInfo:
        return info_of(*self._row(), self._core)

    async def ainfo(self) -> JobInfo:
        return await off_loop(self.info)

    def cancel(self, *, connection: object = None) -> bool:
        """Cancel the job. False if it has finished already; otherwise it will end as cancelled.

        With `connection`, that commits or rolls back with your transaction.
        """
        store = self._core.store
        command = calls.cancel(self.id, store.database.settings.keep)
        return self._if_found(*store.database.run(command, connection))

    async def acancel(self, *, connection: object = None) -> bool:
        store = await store_of(self._core)
        command = calls.cancel(self.id, store.database.settings.keep)
        return self._if_found(*await store.database.arun(command, connection))

    def signal(
        self, name: str, value: object = None, *, key: object = None, connection: object = None
    ) -> bool:
        """Store a signal for the job's `receive`. False if the job has finished.

        One with the name and `key` of an earlier one is dropped. With `connection`, it commits or
        rolls back with your transaction.
        """
        command = self._signal(name, value, key)
        return self._if_found(*self._core.store.database.run(command, connection))

    async def asignal(
        self, name: str, value: object = None, *, key: object = None, connection: object = None
    ) -> bool:
        command, store = self._signal(name, value, key), await store_of(self._core)
        return self._if_found(*await store.database.arun(command, connection))

    def _signal(self, name: str, value: object, key: object) -> Command[tuple[bool, bool]]:
        name, key = label(name, "name"), None if key is None else key_text(key, "key=")
        body = encode_signal(name, value, self._core.config.max_payload)
        return calls.signal(self.id, name, body, key)

    def _if_found(self, answer: bool, exists: bool) -> bool:
        if not exists:
            raise self._not_found()
        return answer

    def retry(self, *, forget_steps: bool = False, connection: object = None) -> bool:
        """Run a dead or cancelled job afresh, or a delayed one now. False for any other.

        `forget_steps` first forgets its steps, waits and children, and also ends a wait. With
        `connection`, all that commits or rolls back with your transaction.
        """
        store = self._core.store
        answer = store.database.run(self._retry(store, forget_steps), connection)
        return self._retried(*answer, forget_steps)

    async def aretry(self, *, forget_steps: bool = False, connection: object = None) -> bool:
        store = await store_of(self._core)
        answer = await store.database.arun(self._retry(store, forget_steps), connection)
        return self._retried(*answer, forget_steps)

    def _retry(self, store: Store, forget_steps: bool) -> Command[tuple[_Retried, bool]]:
        if forget_steps:
            return calls.restart(self.id, store.renamed, store.database.settings.keep)
        return calls.retry(self.id, store.renamed)

    def _retried(self, answer: _Retried, exists: bool, forgot_steps: bool) -> bool:
        retried, blocked = answer
        if blocked:
            raise ConfigError(
                f"Job {self.id} cannot run again while job {blocked[self.id]} has its unique key. "
                "Wait for that job, or cancel it."
            )
        if retried and forgot_steps:
            self._core.store.steps.after_forgetting(self.id)
        return self._if_found(bool(retried), exists)

    def _row(self) -> tuple[State, JobRow]:
        if found := self._core.store.reports.jobs(JobFilter(ids=(self.id,)), 1, bodies=True):
            return found[0]
        raise self._not_found()

    def _not_found(self) -> JobNotFound:
        return JobNotFound(
            f"There is no job {self.id} in {self._core.store.name}. Check the id and the DSN; "
            "finished jobs are deleted after their `keep`."
        )

    def _begin_wait(self, timeout: Duration | None) -> tuple[float, float]:
        """The monotonic times at which it begins and ends."""
        if self._forgotten:
            raise self._not_kept()
        return monotonic(), _deadline(timeout)

    def _look(self, timeout: Duration | None, deadline: float) -> tuple[Any] | None:
        core, last = self._core, monotonic() >= deadline
        if timeout is None:
            core.store.jobs.before_endless_wait(self.id)
        if not last and not core.store.jobs.finished(self.id):
            return None
        state, row = self._row()
        if state not in FINISHED and not last:
            return None
        if state not in ("dead", "cancelled") and read_extras(row.extras).keep == 0:
            raise self._not_kept()
        if state not in FINISHED:
            raise _timed_out(self._core, state, row, timeout)
        if error := error_of(state, row):
            raise error
        return (core.definition(row.task).signature.decode_result(row.result),)

    def _not_kept(self) -> ResultUnavailable:
        return ResultUnavailable(
            f"Job {self.id} has keep=0, so it is deleted when it succeeds. Give its task a longer "
            "`keep` to read its result."
        )


def error_of(state: State, row: JobRow) -> LiteqError | None:
    """Why a job that has finished has no result to give, if it has none."""
    if state == "done" and row.errors is None:
        return None
    error, job = info_of(state, row).error, f"Job {row.id} ({row.task})"
    if state == "dead":
        return JobFailed(f"{job} is dead after {row.attempts} attempt(s): {error}")
    if state == "cancelled":
        reason = (error or "").removeprefix("JobCancelled: ")
        return JobCancelled(f"{job} did not finish: {reason}.")
    return ResultUnavailable(f"{job} succeeded, but {error.partition(': ')[2]}") if error else None


def _timed_out(core: Core, state: State, row: JobRow, timeout: Duration | None) -> ResultTimeout:
    from liteq._admin.remedies import Remedies  # Most processes never need it.

    error, show = info_of(state, row).error, Remedies(core).show(row.id).command
    advice = f"Its latest error: {error}" if error else f"See `{show}`."
    return ResultTimeout(
        f"Job {row.id} ({row.task}) is still {state} after timeout={timeout}. {advice}"
    )


def _deadline(timeout: Duration | None) -> float:
    return math.inf if timeout is None else monotonic() + seconds(timeout, "timeout")


async def store_of(core: Core) -> Store:
    """The first use imports a driver, which must not block the event loop."""
    return core.store if core.in_use else await off_loop(lambda: core.store)


def job_id(job: object) -> int:
    """The id of a Job, or an id given as it is."""
    value = job.id if isinstance(job, Job) else job
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**63:
        raise ConfigError(f"{job!r:.80} is not a job. Give a Job, or its id as an int.")
    return value
