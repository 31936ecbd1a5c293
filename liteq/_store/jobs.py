"""Changing jobs."""

from collections.abc import Mapping, Sequence

from liteq._model.job import ClaimResult, Inserted, Outcome, ProgressUpdate
from liteq._model.reports import JobFilter
from liteq._model.stored import NewJob, Wakeup
from liteq._store import calls, turns
from liteq._store.database import Database
from liteq._store.lanes import ClaimRequest
from liteq._store.reports import with_aliases
from liteq._store.shared_commit import SharedCommit
from liteq._store.sql import advance, bulk, claims, commands, finish, payloads, prune, queries
from liteq._store.sql.tx import Tx
from liteq._store.watcher import Changes, Watcher, snapshot_of
from liteq._util.threads import off_loop


class Jobs:
    """Owns a job's way through the store, from `enqueue` to `prune`."""

    def __init__(self, database: Database, renamed: Mapping[str, str]) -> None:
        self._database = database
        self._renamed = renamed
        self._keep = database.settings.keep
        # For each `fair=` gate that was claimed from, how many jobs `advance` is to make ready.
        self._depths: dict[str, int] = {}
        self._enqueues = SharedCommit[NewJob, int](
            "liteq-enqueue", lambda jobs: database.enqueue(jobs).ids
        )
        self.watcher = Watcher(lambda ids: database.read(queries.unfinished, ids))
        self.changes = Changes(lambda ids: database.read(_snapshots, ids))

    def enqueue(self, jobs: Sequence[NewJob], connection: object = None) -> Inserted:
        if connection is None:
            return self._database.enqueue(jobs)
        return self._database.run(calls.enqueue(jobs), connection)

    async def aenqueue(self, jobs: Sequence[NewJob], connection: object = None) -> Inserted:
        if connection is not None:
            return await self._database.arun(calls.enqueue(jobs), connection)
        if len(jobs) == 1 and _can_share(jobs[0]):
            return Inserted([await self._enqueues.acommit(jobs[0])])
        return await off_loop(self._database.enqueue, jobs)

    def advance(self) -> bool:
        """One bounded pass over due times, expiries, parents and limits. Did it find any?"""
        depths = {gate: self._depths.pop(gate, 1) for gate in list(self._depths)}
        try:
            found, readied = self._database.write(advance.advance, self._keep, depths)
        except BaseException:
            self._depths |= depths
            raise
        if readied:
            self._database.wake(Wakeup.WORK)
        return found

    def finish_and_claim(self, outcomes: Sequence[Outcome], request: ClaimRequest) -> ClaimResult:
        result = self._database.finish_and_claim(outcomes, request)
        if result.readied:
            self._database.wake(Wakeup.WORK)
        if None in [claim.payload for claim in result.claims]:
            self._read_large(request, result)
        self._depths |= turns.depths(request, outcomes, result.claims)
        if self._depths:
            result.due_in = 0.0
        return result

    def _read_large(self, request: ClaimRequest, result: ClaimResult) -> None:
        """Fetch the payloads that the claim left out. Jobs past the size bound are handed back."""
        if left := self._database.read(claims.read_large, result.claims):
            back = [Outcome(c.id, c.token, "declined") for c in result.claims if c.id in left]
            handed = self._database.finish_and_claim(back, ClaimRequest(request.filter, 0))
            request.lanes.forget()
            result.claims = [claim for claim in result.claims if claim.id not in left]
            result.contended, result.due_in = True, handed.due_in

    def update_progress(self, updates: Sequence[ProgressUpdate]) -> None:
        self._database.write_alone(lambda tx: finish.update_progress(tx, updates))

    def finished(self, job_id: int) -> bool:
        """Has this job finished, or gone?"""
        return not self._database.read(queries.unfinished, [job_id])

    def before_endless_wait(self, job_id: int) -> None:
        """Called before a wait with no timeout. A sandbox raises if the wait could never end."""

    def change(
        self, action: bulk.Action, where: JobFilter, relatives: tuple[int, ...] = ()
    ) -> list[int]:
        """Retry, cancel or purge the jobs that match. Returns those that were changed."""
        where = with_aliases(self._database, where, self._renamed)
        changed = self._database.write(
            bulk.change, action, where, relatives, self._keep, self._renamed
        )
        if changed and action != "purge":
            self._database.wake(Wakeup.WORK | Wakeup.CONTROL)
        return changed

    def pause_queue(self, queue: str, paused: bool) -> None:
        self._database.write(commands.pause_queue, queue, paused)
        self._database.wake(Wakeup.WORK)

    def prune(self) -> bool:
        """Delete one small chunk of what has been kept long enough. Is there more?"""
        return self._database.write(prune.prune, self._database.settings.keep_dead)


def _snapshots(tx: Tx, ids: list[int]) -> dict[int, object]:
    found = queries.jobs(tx, ids, False)
    return {row.id: snapshot_of(state, row) for state, row in found}


def _can_share(job: NewJob) -> bool:
    """May it share a commit? Not if it could fail on a parent, or wait for a locked unique key."""
    if payloads.is_long(job):
        return False
    return job.simple or (job.unique_key is None and not (job.extras and job.extras.parents))
