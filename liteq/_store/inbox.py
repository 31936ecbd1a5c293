"""Calls whose writers did not know their task: rows of the inbox, and jobs from `app.ref`."""

from collections.abc import Collection, Mapping, Sequence

from liteq._model.inbox import Accepted, Arrival, InboxRow, UnkeyedJob
from liteq._model.stored import NewJob, Wakeup
from liteq._store.database import Database
from liteq._store.sql import inbox, keeps, late_keys


class Inbox:
    """Owns the store's side of giving those calls their task's options."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, tasks: Collection[str]) -> list[InboxRow]:
        return self._database.read(inbox.page, tasks)

    def accept(self, arrivals: Sequence[Arrival], worker_id: str) -> Accepted | None:
        """None, with nothing stored, if an open transaction holds one of their unique keys."""
        accepted = self._database.write_unless_locked(inbox.accept, arrivals, worker_id)
        if accepted and accepted.rows:
            self._database.wake(Wakeup.WORK)
        return accepted

    def counts(self) -> dict[str, int]:
        """How many rows wait, by task."""
        return self._database.scan(inbox.counts)

    def unkeyed_jobs(self, names: Sequence[str], claimed: int) -> list[UnkeyedJob]:
        return self._database.browse(late_keys.find, names, claimed)

    def give_keys(self, jobs: Mapping[int, NewJob], claimed: int) -> None:
        keep = self._database.settings.keep
        self._database.write_unless_locked(lambda tx: late_keys.give(tx, jobs, claimed, keep))
        self._database.wake(Wakeup.WORK)

    def result_of(self, job_id: int) -> str | None:
        return self._database.read(late_keys.result, job_id)

    def declare_keeps(self, declared: Mapping[str, float | None]) -> None:
        self._database.write(keeps.declare, declared)
