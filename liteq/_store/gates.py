"""The gates of limits, as a worker reads and changes them after a deploy."""

from collections.abc import Mapping, Sequence

from liteq._model.gates import GatedJob, GateRow, Regating
from liteq._model.stored import Wakeup
from liteq._store.database import Database
from liteq._store.sql import key_functions, regate


class Gates:
    """Owns moving stored jobs from the limits of other code to those of the code that runs."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def last_job_id(self) -> int:
        return self._database.read(regate.last_job_id)

    def note_key_functions(
        self, checksums: Mapping[str, str | None], *, again: bool
    ) -> dict[str, int]:
        return self._database.write(key_functions.note, checksums, again)

    def any_held_or_blocked(self) -> bool:
        """Is any job held by a limit, or blocked?"""
        return self._database.read(regate.any_held_or_blocked)

    def page(self, after: str, count: int) -> list[GateRow]:
        return self._database.read(regate.gates, after, count)

    def running_jobs(self) -> list[GatedJob]:
        return self._database.read(regate.running)

    def fronts(self, names: Sequence[str], enough: int) -> dict[str, list[GatedJob]]:
        return self._database.read(regate.fronts, names, enough)

    def payload(self, job_id: int) -> bytes | str:
        return self._database.read(regate.payload, job_id)

    def apply(self, changes: Regating) -> bool:
        if applied := self._database.write(regate.apply, changes):
            self._database.wake(Wakeup.WORK)
        return applied
