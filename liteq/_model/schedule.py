"""A schedule's row, and the writes that move it on."""

from typing import Protocol

from msgspec import Struct

from liteq._model.job import Claim
from liteq._model.stored import NewJob

# The `declared_by` of a schedule that was made at run time. No edition looks like it.
STORED = "store"


class ScheduleRow(Struct):
    name: str
    version: int = 0  # Every write compares and raises it. 0 means not stored yet.
    timing: str = ""
    definition: str = ""
    declared_by: str = ""  # The edition of the workers that last declared it, or STORED.
    next_at: float | None = None
    paused: bool = False
    last_at: float | None = None
    last_job: int | None = None
    skipped: int = 0
    revision: int = 0  # Rises across all rows with each change that is not a tick.


class NewSchedule(Protocol):
    """What the store needs to know of a schedule that is made at run time."""

    @property
    def name(self) -> str: ...
    @property
    def timing_text(self) -> str: ...
    @property
    def definition(self) -> str: ...
    def first_after(self, now: float) -> float: ...
    def lateness(self, tick: float) -> float: ...


class ScheduleWrite(Struct):
    """A schedule's next state, with the jobs of the ticks that it moves past."""

    row: ScheduleRow
    jobs: list[NewJob] = []
    exclusive: bool = False  # Its jobs may not overlap.
    take: bool = False  # Claim the first job for the writer.
    revises: bool = False  # Other workers must hear of it before the next tick.
    lateness: float = 0.0  # Of a STORED row: how long after `next_at` to look at it.

    @property
    def needs_unique_key(self) -> bool:
        return any(job.unique_key is not None for job in self.jobs)


class ScheduleResult(Struct):
    row: ScheduleRow  # As it is stored now, whoever wrote it.
    written: bool
    skipped: int = 0
    claim: Claim | None = None
    held: bool = False  # Another transaction, perhaps a frozen peer's, has locked the row.
