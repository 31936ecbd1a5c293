"""One schedule in one worker: its stored row, and where that row's next tick falls in local time.

The store keeps wall times, and the worker sleeps on the monotonic clock. When the two disagree,
cron follows the wall clock, and an interval follows the monotonic one.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from liteq._model.schedule import ScheduleRow, ScheduleWrite
from liteq._schedules.cron import Cron
from liteq._schedules.schedule import Schedule

_CLOCK_STEP = 1.0  # A smaller gap between the two clocks is not taken for a step.


def uptime() -> float:
    """A monotonic clock that, on Linux, counts a suspend, which is then not taken for a step."""
    boot_time = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_time is None else time.clock_gettime(boot_time)


class Moment(NamedTuple):
    wall: float  # On the store's clock.
    mono: float  # By `uptime`.


@dataclass(eq=False)
class Entry:
    """Owns one schedule's latest row, and decides what to write to it next and when."""

    schedule: Schedule
    row: ScheduleRow
    former_names: Sequence[str] = ()
    tick_at: float = math.inf  # The row's next time, on the monotonic clock.
    look_at: float = math.inf  # When the scheduler is next to look at it.
    stale: bool = True  # The row must be read, whether or not a tick is due.
    check_clock: bool = True  # The clock may have been set back since `next_at` was stored.
    took_over: bool = False  # This worker fired the last tick, which its owner had missed.
    quiet_until: float = 0.0  # No skipped tick is logged before then.

    @property
    def due_at(self) -> float:
        """When its owner fires it. Never, while it is paused or another version defines it."""
        row = self.row
        if row.paused or row.next_at is None or not self.schedule.matches(row):
            return math.inf
        return self.tick_at + self.schedule.lateness(row.next_at)

    def adopt(self, row: ScheduleRow, now: Moment) -> None:
        """Take the stored row, and work out when its next tick comes on the monotonic clock."""
        timing, known, self.row = self.schedule.timing, self.row, row
        if row.next_at is None:
            return
        by_the_wall = now.mono + row.next_at - now.wall
        if isinstance(timing, Cron):
            self.tick_at = by_the_wall
        elif (row.next_at, row.timing) != (known.next_at, known.timing):
            # A peer may have fired the last tick before a step, and so stored a time long past.
            ticked = known.next_at is not None and row.revision == known.revision
            earliest = self.tick_at + timing if ticked else -math.inf
            stepped = by_the_wall < min(earliest - _CLOCK_STEP, now.mono)
            self.tick_at = min(earliest if stepped else by_the_wall, now.mono + timing)

    def declaration(self, edition: str, newer: set[str], now: Moment) -> ScheduleWrite | None:
        """The row as it should be, if that differs from what is stored."""
        schedule, row = self.schedule, self.row
        if row.declared_by not in newer:
            row = replace(
                row,
                declared_by=edition,
                timing=schedule.timing_text,
                definition=schedule.definition,
                next_at=row.next_at if row.timing == schedule.timing_text else None,
            )
        if schedule.matches(row) and not row.paused:
            if row.next_at is None:
                row = replace(row, next_at=schedule.first_after(now.wall))
            elif self.check_clock:
                next_at = schedule.after_step_back(self._planned(now), row.last_at, now.wall)
                row = replace(row, next_at=next_at)
        if row != self.row:
            return ScheduleWrite(row, revises=True)
        self.check_clock = False
        return None

    def firing(self, now: Moment, *, take: bool) -> ScheduleWrite:
        """The write that enqueues the due ticks. With `take`, this worker claims the first."""
        schedule, row = self.schedule, self.row
        assert row.next_at is not None
        ticks, next_at = schedule.due(self._planned(now), now.wall - schedule.lateness(row.next_at))
        return replace(schedule.firing(row, ticks, next_at), take=take and bool(ticks))

    def _planned(self, now: Moment) -> float:
        """The next time, moved by any step that the wall clock has made under an interval."""
        assert self.row.next_at is not None
        planned = now.wall + self.tick_at - now.mono
        return planned if abs(planned - self.row.next_at) > _CLOCK_STEP else self.row.next_at
