"""Schedules, both those declared in code and those made at run time."""

from collections.abc import Container, Sequence

from liteq._model.schedule import NewSchedule, ScheduleResult, ScheduleRow, ScheduleWrite
from liteq._model.stored import Wakeup
from liteq._store.borrowed import Command
from liteq._store.database import Database
from liteq._store.sql import aliases, schedules, stored_schedules


class Schedules:
    """Owns the schedules' rows, both the declared ones and those that were made at run time."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self, names: Sequence[str] | None = None) -> list[ScheduleRow]:
        return self._database.read(schedules.load, names)

    def page(self, prefix: str, after: str, limit: int) -> list[ScheduleRow]:
        """In the order of their names, those that start with `prefix` and come after `after`."""
        return self._database.scan(schedules.page, prefix, after, limit)

    def names_near(self, name: str) -> list[str]:
        """A few hundred names around this one, from which to suggest a spelling."""
        return self._database.read(schedules.names_near, name)

    def revised(self, since: int) -> list[ScheduleRow]:
        return self._database.read(schedules.revised, since)

    def announce(self, worker_id: str, edition: str) -> None:
        """Say which set of schedules a worker declares."""
        self._database.write(schedules.announce, worker_id, edition)

    def editions(self) -> tuple[float, dict[str, str]]:
        """The time, and the edition of each worker that is not stopping, newest first."""
        return self._database.read(schedules.editions)

    def write(self, writes: Sequence[ScheduleWrite], worker_id: str) -> list[ScheduleResult]:
        """Apply each write, and insert its jobs, if the stored version is still the row's."""
        results = self._database.write_unless_locked(schedules.write, writes, worker_id)
        if results is None and len(parts := _apart(writes)) > 1:
            found = {r.row.name: r for part in parts for r in self.write(part, worker_id)}
            return [found[write.row.name] for write in writes]
        if results is None:
            return [ScheduleResult(write.row, False, held=True) for write in writes]
        tried = [(w, r) for w, r in zip(writes, results, strict=True) if not r.held]
        if any(len(write.jobs) > bool(result.claim) for write, result in tried):
            self._database.wake(Wakeup.WORK)
        if any(write.revises for write, _ in tried):
            self._database.wake(Wakeup.SCHEDULES)
        return results

    def pause(self, name: str, paused: bool) -> None:
        def pause() -> None:
            self._database.write(schedules.pause, name, paused)
            self._database.wake(Wakeup.SCHEDULES)

        # Revisions must commit in order, under a lock that every worker's scheduler needs.
        self._database.after_commit(pause)

    def inherit(self, heir: ScheduleRow, former: ScheduleRow, keep: bool) -> None:
        """Carry a schedule's state over to its new name."""
        if self._database.write(schedules.inherit, heir, former, keep):
            self._database.wake(Wakeup.SCHEDULES)

    # Those that are made at run time.

    def put(self, schedule: NewSchedule, connection: object = None) -> None:
        self._database.run(_put(schedule), connection)

    async def aput(self, schedule: NewSchedule, connection: object = None) -> None:
        await self._database.arun(_put(schedule), connection)

    def remove(self, name: str, connection: object = None) -> bool:
        return self._database.run(_remove(name), connection)

    async def aremove(self, name: str, connection: object = None) -> bool:
        return await self._database.arun(_remove(name), connection)

    def pause_stored(self, name: str, paused: bool) -> None:
        pause = Command(lambda tx: stored_schedules.pause(tx, name, paused), Wakeup.SCHEDULES)
        self._database.run(pause)

    def successors(self, known: Container[str]) -> dict[str, str]:
        """The later name of each task that was renamed, if `known` lacks its earlier one."""
        return self._database.read(aliases.successors, known)

    def stored_due_in(self) -> float:
        """The seconds until `fire_stored` has something to do."""
        return self._database.read(stored_schedules.due_in)

    def fire_stored(
        self, plan: stored_schedules.Planner, until: float | None = None
    ) -> list[tuple[ScheduleWrite, ScheduleResult]] | None:
        """Write what `plan` says to some of the rows that are due now, or by `until`.

        None, with nothing written, if an open transaction holds one of their unique keys.
        """
        fired = self._database.write_unless_locked(stored_schedules.fire, plan, until)
        if any(write.jobs for write, _ in fired or ()):
            self._database.wake(Wakeup.WORK)
        return fired


def _apart(writes: Sequence[ScheduleWrite]) -> list[list[ScheduleWrite]]:
    """Each write that a caller's open transaction can hold up stands alone."""
    others = [write for write in writes if not write.needs_unique_key]
    return [others] * bool(others) + [[write] for write in writes if write.needs_unique_key]


def _put(schedule: NewSchedule) -> Command[None]:
    return Command(lambda tx: stored_schedules.put(tx, schedule), Wakeup.SCHEDULES)


def _remove(name: str) -> Command[bool]:
    return Command(lambda tx: stored_schedules.remove(tx, name))
