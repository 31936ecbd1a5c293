"""When a schedule ticks. Times are Unix seconds, and always an argument."""

import hashlib
import math
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from liteq._model.schedule import STORED, ScheduleRow, ScheduleWrite
from liteq._model.stored import NO_EXTRAS, NewJob
from liteq._schedules.cron import Cron
from liteq._util.checks import seconds

MOST_CAUGHT_UP = 100

# With catch_up="none", a tick that is later than this counts as missed.
_STILL_ON_TIME = 30.0

# When the clock is set back by less than this, ticks that have fired are not fired again.
_SMALL_STEP_BACK = {"follows the clock": 60.0, "fixed time": 3 * 3600.0}


class _Stored(msgspec.Struct):
    job: Any  # A NewJob, or one of its subclasses.
    catch_up: str
    overlap: str
    jitter: float


@dataclass(frozen=True, eq=False)
class Schedule:
    """Owns a schedule as it is defined: its timing, its job, and what a missed tick does."""

    name: str
    timing: Cron | float
    make_job: Callable[[], NewJob]
    pin: int
    catch_up: str
    overlap: str
    jitter: float
    stored: bool = False  # Made at run time: no code declares it, and only its row does.

    @cached_property
    def job(self) -> NewJob:
        job = self.make_job()
        return replace(job, extras=replace(job.extras or NO_EXTRAS, schedule=self.name))

    @cached_property
    def timing_text(self) -> str:
        if isinstance(self.timing, Cron):
            return f"cron {self.timing.expr} {self.timing.tz}"
        return f"every {repr(self.timing).removesuffix('.0')}s"

    @cached_property
    def definition(self) -> str:
        """All that the schedule does, as text by which two versions of an app can be compared."""
        job = self.job
        if not self.stored:
            job = NewJob(*(getattr(job, field) for field in NewJob.__struct_fields__))
        stored = _Stored(job, self.catch_up, self.overlap, self.jitter)
        return msgspec.json.encode(stored).decode()

    def matches(self, row: ScheduleRow) -> bool:
        return row.timing == self.timing_text and row.definition == self.definition

    def job_for(self, tick: float) -> NewJob:
        return replace(self.job, run_at=tick, simple=False)

    def firing(self, row: ScheduleRow, ticks: list[float], next_at: float) -> ScheduleWrite:
        """The write that enqueues these ticks, and moves the row on."""
        return ScheduleWrite(
            replace(row, next_at=next_at, last_at=ticks[-1] if ticks else row.last_at),
            [self.job_for(tick) for tick in ticks],
            exclusive=self.overlap == "skip",
        )

    def first_after(self, now: float) -> float:
        if isinstance(self.timing, Cron):
            return self.timing.next_after(datetime.fromtimestamp(now, UTC)).timestamp()
        return now + self.timing

    def lateness(self, tick: float) -> float:
        """This tick's share of the jitter, on which all workers agree."""
        return self.jitter and self.jitter * zlib.crc32(f"{self.name} {tick}".encode()) / 2**32

    def due(self, next_at: float, now: float) -> tuple[list[float], float]:
        """Given that `next_at` has come: the ticks to fire, and the next time after `now`."""
        wanted = MOST_CAUGHT_UP if self.catch_up == "all" else 1
        ticks, following = self._last_ticks(next_at, max(now, next_at), wanted)
        if self.catch_up == "none" and (ticks != [next_at] or now - next_at > _STILL_ON_TIME):
            return [], following
        return ticks, following

    def after_step_back(self, next_at: float, last_at: float | None, now: float) -> float:
        """The next time, which is earlier than stored if the clock was set back a long way."""
        if not isinstance(self.timing, Cron):
            return next_at
        natural = self.first_after(now)
        kind = "follows the clock" if self.timing._follows_clock else "fixed time"
        small = _SMALL_STEP_BACK[kind]
        would_repeat = last_at is not None and natural <= last_at <= now + small
        return next_at if would_repeat else min(next_at, natural)

    def _last_ticks(self, first: float, now: float, wanted: int) -> tuple[list[float], float]:
        if not isinstance(self.timing, Cron):
            passed = math.floor((now - first) / self.timing) + 1
            numbers = range(max(0, passed - wanted), passed)
            return [first + n * self.timing for n in numbers], first + passed * self.timing
        # Look back over ever longer spans, so that a long outage is not walked tick by tick.
        span = 60.0 * wanted
        while True:
            tick = first if now - span <= first else self.first_after(now - span)
            ticks: deque[float] = deque(maxlen=wanted)
            while tick <= now:
                ticks.append(tick)
                tick = self.first_after(tick)
            if len(ticks) == wanted or now - span <= first:
                return list(ticks), tick
            span *= 4


def from_row(row: ScheduleRow) -> Schedule | None:
    """The schedule as it was last declared. None if it never was, or if it cannot be read here."""
    try:
        timing = _read_timing(row.timing)
        stored = msgspec.json.decode(row.definition, type=_Stored)
        job = msgspec.convert(stored.job, _class_with(frozenset(stored.job)))
    except (ValueError, TypeError, RecursionError, msgspec.DecodeError):
        return None
    policy = stored.catch_up, stored.overlap, stored.jitter
    return Schedule(row.name, timing, lambda: job, job.pin, *policy, row.declared_by == STORED)


@lru_cache(maxsize=4096)
def _read_timing(timing: str) -> Cron | float:
    kind, _, text = timing.partition(" ")
    expr, _, zone = text.rpartition(" ")
    return Cron(expr, zone) if kind == "cron" else seconds(float(text[:-1]), kind, positive=True)


@lru_cache(maxsize=64)
def _class_with(fields: frozenset[str]) -> type[NewJob]:
    """The smallest class of job that has these fields. So no class's name needs to be stored."""

    def misfit(cls: type[NewJob]) -> tuple[int, int]:
        return len(fields.difference(cls.__struct_fields__)), len(cls.__struct_fields__)

    return min(_family(NewJob), key=misfit)


def _family(cls: type[NewJob]) -> Iterator[type[NewJob]]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _family(subclass)


def edition_of(schedules: Iterable[Schedule]) -> str:
    """A digest that workers share if they declare the very same schedules."""
    texts = sorted(f"{s.name}\0{s.timing_text}\0{s.definition}" for s in schedules)
    return hashlib.blake2b("\0".join(texts).encode(), digest_size=8).hexdigest()


def owner_of(name: str, slots: list[int]) -> int | None:
    """The slot that fires a schedule: crc32(name) % N + 1, when the slots are 1 to N."""
    return slots[zlib.crc32(name.encode()) % len(slots)] if slots else None
