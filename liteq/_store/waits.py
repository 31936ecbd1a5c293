"""Storing what a running job waits for."""

from collections.abc import Sequence

from liteq._model.job import State
from liteq._model.reports import JobRow, Relative
from liteq._model.stored import NewJob, Wakeup
from liteq._model.waits import Deadline, SignalRow, WaitKey, WaitRow
from liteq._store.database import Database
from liteq._store.sql import children, queries, relatives, signals, waits
from liteq._store.sql.steps import Result

_CHILDREN_PER_READ = 2000


class WaitRecords:
    """Owns the records of waits and children. A write gives None if its token is void."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def history(self, job_id: int) -> tuple[dict[str, Result], list[WaitRow]]:
        """The results of the job's steps, and its waits."""
        return self._database.read(waits.history, job_id)

    def reach(self, job_id: int, token: int, key: WaitKey, deadline: Deadline) -> WaitRow | None:
        """Record a sleep or a receive if it is new, and end it if it is over."""
        return self._database.write(waits.reach, job_id, token, key, deadline)

    def accept(self, job_id: int, token: int, key: WaitKey) -> WaitRow | None:
        """End a reopened receive with the value that it had."""
        return self._database.write(waits.accept, job_id, token, key)

    # Gathers.

    def spawn(self, job_id: int, token: int, name: str, jobs: Sequence[NewJob]) -> list[int] | None:
        ids = self._database.write(children.spawn, job_id, token, name, jobs)
        self._database.wake(Wakeup.WORK)
        return ids

    def children(self, job_id: int, name: str) -> dict[int, tuple[State, JobRow] | None]:
        """In order. One that is None has been deleted."""
        ids = self._database.read(children.of_gather, job_id, name)
        found: dict[int, tuple[State, JobRow] | None] = dict.fromkeys(ids)
        for start in range(0, len(ids), _CHILDREN_PER_READ):
            some = ids[start : start + _CHILDREN_PER_READ]
            for state, row in self._database.read(queries.jobs, some, True):
                found[row.id] = state, row
        return found

    def wait_again(
        self, job_id: int, token: int, name: str, unfinished: Sequence[int]
    ) -> WaitRow | None:
        return self._database.write(children.wait_again, job_id, token, name, unfinished)

    def conclude(self, job_id: int, token: int, name: str, errors: str | None) -> WaitRow | None:
        return self._database.write(children.conclude, job_id, token, name, errors)

    # A job that keeps its slot to wait for a result.

    def begin_blocking(self, job_id: int, token: int, key: WaitKey) -> None:
        self._database.write_apart(lambda tx: waits.reach(tx, job_id, token, key, Deadline()))

    def end_blocking(self, job_id: int, key: WaitKey) -> None:
        self._database.write_apart(lambda tx: waits.drop(tx, job_id, key))

    # For operators.

    def current(self, job_id: int) -> WaitRow | None:
        return self._database.read(waits.current, [job_id]).get(job_id)

    def notable_children(self, job_id: int, limit: int) -> list[Relative]:
        ids = self._database.read(children.notable, job_id, limit)
        found = self._database.read(relatives.look_up, ids)
        return [found[id] for id in ids if id in found]

    def pending_signals(self, job_id: int) -> list[SignalRow]:
        return self._database.read(signals.pending, job_id)

    def blocked_in_results(self) -> list[tuple[str, int, WaitRow]]:
        """As (worker, job, wait). The wait's name is the id of the job that is waited for."""
        return self._database.read(waits.blocked_in_results)
