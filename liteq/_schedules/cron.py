"""Cron expressions in a time zone, with Debian cron's rule for clock changes.

croniter only searches the calendar. It gets naive wall times, because it fires twice on the
night that the clocks go back, and plain lists of numbers, because it misreads `9-9` and `*/90`.
"""

import copy
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from liteq._errors import ConfigError
from liteq._schedules.cron_syntax import fields, normalise, patterns, read_zone
from liteq._util.checks import instant

if TYPE_CHECKING:
    from croniter import croniter


# The rarest date, a 29 February on a given weekday, comes at least once in 40 years.
_SEARCH_YEARS = 50
_PROBE = datetime(2030, 1, 1, tzinfo=UTC)


class Cron:
    """A five-field cron expression, or one of the `@daily` family, in a time zone.

    A schedule with a fixed time runs just after the jump when the clocks skip that time, and
    once when they repeat it. One whose minute or hour starts with `*` follows the clock.
    """

    __slots__ = ("_expr", "_zone")

    def __init__(self, expr: str, tz: str | ZoneInfo | timezone = "UTC") -> None:
        self._expr = normalise(expr)
        self._zone = read_zone(tz)
        self.next_after(_PROBE)  # So that 31 February fails here, and not in a worker.

    @property
    def expr(self) -> str:
        """The expression in lower case, with single spaces."""
        return self._expr

    @property
    def tz(self) -> str:
        """The zone's name, such as "Europe/Berlin"."""
        return str(self._zone)

    @property
    def _follows_clock(self) -> bool:
        """Whether it misses the times that the clocks skip, and repeats those that they repeat."""
        minute, hour, *_ = fields(self._expr)
        return minute.startswith("*") or hour.startswith("*")

    def next_after(self, dt: datetime) -> datetime:
        """The first firing strictly after an aware datetime, in the schedule's zone.

        Compare results by `timestamp()`: within one zone, Python compares only wall times.
        """
        instant(dt, "dt")
        after = dt.replace(microsecond=0).timestamp()
        repeats: list[float] = []
        for first, *again in self._firings_around(after):
            repeats += [moment for moment in again if moment > after]
            if first > after:
                return datetime.fromtimestamp(min([first, *repeats]), self._zone)
        raise ConfigError(
            f"cron {self._expr!r} never fires in {self.tz}: the calendar has no such date, or the "
            "clocks always skip that time. Check the day and the month; L is a month's last day."
        )

    def _firings_around(self, after: float) -> Iterator[tuple[float, ...]]:
        """For each matching wall time in turn, the Unix times at which it fires."""
        local = datetime.fromtimestamp(after, self._zone)
        follows_clock = self._follows_clock
        # If the clocks are about to go back, wall times that have passed will come again.
        rewind = local.replace(fold=1).timestamp() - after if follows_clock else 0
        start = (local - timedelta(seconds=rewind)).replace(second=0, tzinfo=None)
        wall = _next_wall_time(self._expr, start)
        while wall and wall.year <= start.year + _SEARCH_YEARS:
            old, new = (wall.replace(tzinfo=self._zone, fold=fold).timestamp() for fold in (0, 1))
            if old <= new:
                yield (old, new) if follows_clock else (old,)
            elif not follows_clock:
                yield (_jump_between(new, old, self._zone),)
            wall = _next_wall_time(self._expr, wall)

    def __repr__(self) -> str:
        return f"Cron({self._expr!r}, tz={self.tz!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Cron):
            return NotImplemented
        return (self._expr, self.tz) == (other._expr, other.tz)

    def __hash__(self) -> int:
        return hash((self._expr, self.tz))


def _jump_between(early: float, late: float, zone: tzinfo) -> int:
    """The second at which the zone's clocks jump forward."""
    offset = datetime.fromtimestamp(late, zone).utcoffset()
    span = range(int(early), int(late) + 1)
    return span[
        bisect_left(span, True, key=lambda t: datetime.fromtimestamp(t, zone).utcoffset() == offset)
    ]


@lru_cache(maxsize=4096)
def _next_wall_time(expr: str, after: datetime) -> datetime | None:
    from croniter import CroniterBadDateError

    found: list[datetime] = []
    for search in _searches(expr):
        # A croniter keeps its position, so threads cannot share one.
        with suppress(CroniterBadDateError, OverflowError):
            found.append(copy.copy(search).get_next(datetime, after))
    return min(found, default=None)


@lru_cache(maxsize=16384)
def _searches(expr: str) -> "tuple[croniter, ...]":
    """The expression fires whenever one of these matches."""
    from croniter import croniter

    return tuple(croniter(pattern, day_or=False) for pattern in patterns(expr))
