"""The registry of workers."""

from collections.abc import Mapping, Sequence
from time import monotonic

from liteq._model.reports import WorkerRow
from liteq._model.stored import Declaration, Profile, Wakeup
from liteq._model.worker import Counter, PeerCheck, WorkerRecord
from liteq._store.database import Database
from liteq._store.sql import aliases, announcements, overview, stats, workers


class Workers:
    """Owns the workers' rows and counters, and takes back the jobs of a worker that is gone."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def register(
        self, record: WorkerRecord, profile: Profile, *, announces: bool = False
    ) -> WorkerRecord:
        """Add a worker, in the lowest free slot unless it names one."""
        if isinstance(profile, Declaration) and profile.renamed:
            self._database.write(aliases.remember, profile.renamed)
        sent_at = monotonic()
        record = self._database.write(workers.register, record, profile, announces)
        self._note_report(sent_at)
        self._database.wake(Wakeup.CONTROL)
        return record

    def are_one_task(self, name: str, other: str) -> bool:
        """By the renames that any worker has ever declared."""
        return self._database.read(aliases.are_one_task, name, other)

    def heartbeat(self, worker_id: str) -> None:
        sent_at = monotonic()
        # Outside a transaction, a worker that freezes here holds no lock on its row.
        self._database.write_alone(lambda tx: workers.heartbeat(tx, worker_id))
        self._note_report(sent_at)

    def _note_report(self, sent_at: float) -> None:
        if contact := self._database.contact:
            contact.silent_since = sent_at

    def add_counters(
        self, worker_id: str, counters: Sequence[Counter], batch: int, *, last: bool = False
    ) -> bool:
        """Are they now counted? Only a worker's last batch waits while a peer adds its own.

        Batches have rising numbers, and one that comes again is not added again.
        """
        return self._database.write(workers.add_counters, worker_id, counters, batch, last)

    def reslot(self, worker_id: str, slot: int | None) -> None:
        """Move a worker to a slot if that is still free. None marks it as stopping."""
        if slot is None:
            self._database.write(workers.mark_stopping, worker_id)
        elif not self._database.write_unless_locked(workers.take_slot, worker_id, slot):
            return
        self._database.wake(Wakeup.CONTROL)

    def check_peers(self, worker_id: str) -> PeerCheck:
        keep_dead = self._database.settings.keep_dead
        return self._database.read(workers.check_peers, worker_id, keep_dead)

    def retire(
        self,
        worker_id: str,
        seen_at: float | None = None,
        by: str | None = None,
        *,
        lives: bool = False,
    ) -> tuple[list[int], list[int]]:
        """Remove a worker and take back its jobs, unless it has reported after `seen_at`.

        Returns the ids of all its jobs, and of those among them that are now dead. The peer `by`
        is to announce those, and waits for no lock, since it will try again. `lives` says that
        the worker still holds its own lock.
        """
        database = self._database
        write = database.write if by is None else database.write_unless_locked
        retired = write(workers.retire, worker_id, seen_at, database.settings.keep, by, lives)
        if retired is None:
            return [], []
        database.wake(Wakeup.WORK | Wakeup.CONTROL)
        database.clear_away(worker_id)
        return retired

    def stood_still_before(self, worker_id: str) -> bool:
        return self._database.read(workers.stood_still_before, worker_id)

    def unexplained_crashes(self, job_ids: Sequence[int]) -> dict[int, int]:
        return self._database.read(workers.unexplained_crashes, job_ids)

    def unannounced(self, worker_id: str) -> tuple[list[int], int | None]:
        """The dead jobs that await this worker's `on_dead`, and one whose announcer is gone."""
        return self._database.read(announcements.owed, worker_id)

    def take_over_announcement(self, job_id: int, worker_id: str) -> int | None:
        """How often it has now been handed over, or None if it is not this worker's."""
        return self._database.write_unless_locked(announcements.take_over, job_id, worker_id)

    def announced(self, job_ids: Sequence[int], worker_id: str) -> bool:
        """Was it stored? It does not wait for a caller's transaction."""
        return bool(self._database.write_unless_locked(announcements.settle, job_ids, worker_id))

    def all(self) -> list[WorkerRow]:
        """Every registered worker, also one that has died and is not yet retired."""
        return self._database.read(overview.workers)

    def live(self) -> list[WorkerRow]:
        """The workers that have reported in time, and whose lock is not known to be free."""
        now = self._database.read(lambda tx: tx.now)
        rows = [w for w in self.all() if now - w.record.heartbeat_at <= w.record.stale_after]
        locked = [row.record.id for row in rows if row.record.locked]
        gone = self._database.diagnostics().unlocked(locked)
        return [row for row in rows if row.record.id not in gone]

    def declarations(self) -> dict[str, Declaration]:
        """What the code of each worker that is not stopping declares, by its id, newest first."""
        return self._database.read(workers.declarations)

    def merge_counters(self, renamed: Mapping[str, str]) -> None:
        self._database.write(stats.merge, renamed)
