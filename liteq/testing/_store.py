"""A sandbox's store, which is never in the database of the caller's transaction."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from liteq._client.context import current
from liteq._client.core import Core
from liteq._client.info import info_of
from liteq._errors import ResultTimeout
from liteq._model.job import FINISHED, ClaimResult, Inserted
from liteq._model.reports import JobFilter
from liteq._model.schedule import NewSchedule
from liteq._model.stored import NewJob
from liteq._schedules.schedule import Schedule
from liteq._store import callers, calls
from liteq._store.borrowed import Command
from liteq._store.database import Database
from liteq._store.jobs import Jobs
from liteq._store.lanes import ClaimRequest
from liteq._store.reports import Reports
from liteq._store.schedules import Schedules
from liteq._store.sql import steps
from liteq._store.sql.steps import StepLocation
from liteq._store.sqlite import changes
from liteq._store.steps import StepRecords
from liteq._store.store import Store
from liteq._store.workers import Workers
from liteq.testing._database import TABLE, SandboxDatabase
from liteq.testing._inbox import SandboxInbox
from liteq.testing._leniency import warn
from liteq.testing._workers import HeldWorkers

WORKER = "sandbox"  # The id of a run, or the start of a nested run's.


class SandboxStore(Store):
    """A temporary SQLite store that accepts a connection to any database."""

    database: SandboxDatabase

    def __init__(self, database: SandboxDatabase, core: Core, workers: HeldWorkers) -> None:
        super().__init__(database, core.renamed)
        self.steps = _StepRecords(database)
        self.tests_inbox = SandboxInbox(core, database)
        self.jobs = _Jobs(database, core, workers)
        self.schedules: _Schedules = _Schedules(database)

    def claim(self, request: ClaimRequest, *, committed_only: bool) -> ClaimResult:
        uncommitted = self.database.uncommitted
        with uncommitted.lock:
            uncommitted.look()
            uncommitted.newly_committed, open_jobs = False, uncommitted.jobs
            if hidden := open_jobs if committed_only else None:
                self.database.write(changes.toggle_hidden, hidden)
            result = self.jobs.finish_and_claim([], request)
            if hidden:
                self.database.write(changes.toggle_hidden, hidden)
        for claim in result.claims:
            if claim.id in open_jobs:
                warn(
                    f"{claim.task} runs, although its transaction is still open. No worker would "
                    "see it before the commit, so commit first."
                )
        return result


class _Jobs(Jobs):
    """Lets an eager sandbox run after an enqueue, and knows when a wait would never end."""

    _database: SandboxDatabase

    def __init__(self, database: SandboxDatabase, core: Core, workers: HeldWorkers) -> None:
        super().__init__(database, core.renamed)
        self._workers = workers
        workers.release_at_waits_on(self.watcher)
        workers.release_at_waits_on(self.changes)

    def enqueue(self, jobs: Sequence[NewJob], connection: object = None) -> Inserted:
        return self._database.run(calls.enqueue(jobs), connection, is_enqueue=True)

    async def aenqueue(self, jobs: Sequence[NewJob], connection: object = None) -> Inserted:
        return await self._database.arun(calls.enqueue(jobs), connection, is_enqueue=True)

    def before_endless_wait(self, job_id: int) -> None:
        for state, row in Reports(self._database, {}).jobs(JobFilter(ids=(job_id,)), 1):
            if state in FINISHED or self._workers.release():
                return
            if live := Workers(self._database).live():
                only_runs = all(worker.record.id.startswith(WORKER) for worker in live)
                if not only_runs or state == "running" or current.get(None) is None:
                    return
                raise ResultTimeout(
                    f"Job {job_id} ({row.task}) is still {state}, and cannot run while this job "
                    "waits for it, since a sandbox runs one job at a time. Wait with "
                    "current_job().gather(…), or use an eager sandbox or a Worker."
                )
            error = info_of(state, row).error
            raise ResultTimeout(
                f"Job {job_id} ({row.task}) is still {state}, and a sandbox runs nothing by "
                "itself. Call sandbox.run() first, with until= for a delay or a retry, or give "
                "a timeout to wait anyway." + (f" Its latest error: {error}" if error else "")
            )


class _Schedules(Schedules):
    """Stores schedules without their jitter, so that a test knows when a tick comes."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.pins: set[int] = set()  # A sandbox runs these slots' jobs too.

    def put(self, schedule: NewSchedule, connection: object = None) -> None:
        super().put(self._noted(schedule), connection)

    async def aput(self, schedule: NewSchedule, connection: object = None) -> None:
        await super().aput(self._noted(schedule), connection)

    def _noted(self, schedule: NewSchedule) -> Schedule:
        assert isinstance(schedule, Schedule)
        self.pins.add(schedule.pin)
        return replace(schedule, jitter=0.0)


class _StepRecords(StepRecords):
    """Keeps the records of steps in the caller's database too."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        # Every sandbox has a job 1, and the table can outlast a sandbox.
        self._first_key = secrets.randbits(62)
        self._new_keys: dict[int, int] = {}

    def place(self, job_id: int) -> StepLocation:
        return StepLocation(TABLE, self._new_keys.get(job_id, self._first_key + job_id))

    def after_forgetting(self, job_id: int) -> None:
        self._new_keys[job_id] = secrets.randbits(62)

    def save_in(
        self, connection: object, job_id: int, token: int, name: str, result: str | None
    ) -> bool:
        """The caller's database tells of a rollback, and our own copy is what is replayed."""
        self._database.run(calls.record_step(self.place(job_id), name, result), connection)
        return self.save(job_id, token, name, result)

    def rolled_back(self, connection: Any, job_id: int, names: Sequence[str]) -> list[str]:
        look = Command(lambda tx: steps.missing(tx, self.place(job_id), names))
        # An async job ends on the event loop, where Django's own wrapper refuses to be used.
        gone = self._database.borrow(connection.connection or callers.unwrap(connection)).run(look)
        self.forget(job_id, gone)
        return gone
