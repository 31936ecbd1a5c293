"""Firing schedules: a min-heap of when to look at each. Everything here runs on the store thread.

Sharing schedules among slots only spreads the work. The store's compare-and-set is what makes a
tick fire once.

Workers that declare the same schedules share an edition. A row belongs to an edition and not to a
worker, and the heap takes no account of slots, so a peer that comes or goes touches neither.

Schedules that were made at run time are not in the heap. `StoredTicks` fires them.
"""

import heapq
import logging
import math
from collections.abc import Iterable
from concurrent.futures import Future, wait
from itertools import takewhile
from time import monotonic

from liteq._client import late_declarations
from liteq._client.core import Core
from liteq._errors import LiteqError
from liteq._model.schedule import ScheduleResult, ScheduleRow, ScheduleWrite
from liteq._schedules.schedule import Schedule, edition_of, owner_of
from liteq._store.store import Store
from liteq._worker import renamed_schedules
from liteq._worker.dispatcher import Dispatcher
from liteq._worker.key_threads import KeyThreads
from liteq._worker.registry import Registry
from liteq._worker.stored_ticks import StoredTicks
from liteq._worker.timetable import Entry, Moment, uptime

log = logging.getLogger("liteq.schedule")

_PER_PASS = 200
_TAKEOVER = 1.0  # How overdue another slot's tick must be before this worker fires it.
_REPEAT_TAKEOVER = 0.05  # The same, for a fast schedule whose owner missed the tick before.
_FAST = 5.0
_HELD_WAIT = 0.25  # Before another try at a row that a peer is writing.
_SHARP_READING = 0.25  # A slower round trip reads the store's clock too roughly, and is repeated.
_LOG_SKIPS_EVERY = 60.0
_ENCODING_WAIT = 0.05


class Scheduler:
    """Owns the time of each schedule's next tick, and fires those that fall to this worker."""

    def __init__(
        self, core: Core, store: Store, registry: Registry, dispatcher: Dispatcher
    ) -> None:
        self._core = core
        self._store = store
        self._registry = registry
        self._dispatcher = dispatcher
        self._entries: dict[str, Entry] = {}
        self._heap: list[tuple[float, str]] = []
        self._enrolled = 0
        self._encoder = KeyThreads()
        self._encoding: Future[dict[Schedule, bool]] | None = None
        self._edition = ""
        self._newer: set[str] = set()  # The editions that outrank ours.
        self._revision = 0
        self._news_at = math.inf
        self._stored = StoredTicks(core, store, dispatcher.counters)
        late_declarations.served.add(core)

    def review_all(self, *, clock_jumped: bool = False) -> None:
        """Find out what has changed, after news of the workers, the clock or a schedule."""
        self._stored.look_soon()
        if self._core.schedules:
            self._news_at = 0.0
            self._reread(entry for entry in self._entries.values() if entry.former_names)
        if clock_jumped:
            for entry in self._entries.values():
                entry.check_clock = True
            self._reread(self._entries.values())

    def pass_at(self) -> float:
        if self._registry.stopping:
            return math.inf
        ahead = self._heap[0][0] - uptime() if self._heap else math.inf
        return 0.0 if ahead <= 0 else min(self._news_at, self._stored.look_at, monotonic() + ahead)

    def make_pass(self) -> None:
        if self._news_at <= monotonic():
            if self._enrol():
                self._read_news()
            else:
                self._news_at = monotonic() + _ENCODING_WAIT
        due = self._pop_due()
        try:
            if due:
                self._handle(due)
        except BaseException:
            self._reread(due)
            raise
        if self._stored.look_at <= monotonic():
            self._stored.make_pass(self._registry.settings.poll_interval, self._dispatcher.wake)

    def _enrol(self) -> bool:
        """Take in the App's schedules, to which it may add while the worker runs. Are all in?"""
        if self._enrolled == len(self._core.schedules):
            return True
        if self._encoding is None or self._encoding.cancelled():
            # Encoding their arguments may run the application's code.
            declared = list(self._core.schedules.values())
            self._encoding = self._encoder.submit("", lambda: {s: _is_sound(s) for s in declared})
        if not wait([self._encoding], _ENCODING_WAIT).done or self._encoding.cancelled():
            return False
        encoding, self._encoding = self._encoding, None
        for schedule, is_sound in encoding.result().items():
            if schedule.name not in self._entries and is_sound:
                formers = renamed_schedules.former_names(self._core, schedule)
                self._entries[schedule.name] = Entry(schedule, ScheduleRow(schedule.name), formers)
        self._enrolled = len(encoding.result())
        self._edition = edition_of(entry.schedule for entry in self._entries.values())
        self._reread(self._entries.values())
        return True

    def _read_news(self) -> None:
        for row in self._store.schedules.revised(self._revision):
            self._revision = row.revision
            if (entry := self._entries.get(row.name)) and entry.row.revision != row.revision:
                self._reread([entry])
        self._rank_editions()
        self._news_at = monotonic() + self._registry.settings.poll_interval

    def _rank_editions(self) -> Moment:
        """Learn which editions outrank ours, and the time."""
        me = self._registry.id
        for _ in range(3):
            asked_at = uptime()
            wall, editions = self._store.schedules.editions()
            now = Moment(wall, uptime())
            if now.mono - asked_at < _SHARP_READING:
                break
        if editions.get(me, self._edition) != self._edition:
            self._store.schedules.announce(me, self._edition)
            editions[me] = self._edition
        newer = set(takewhile(self._edition.__ne__, editions.values())) - {""}
        if gone := self._newer - newer:
            self._reread(e for e in self._entries.values() if e.row.declared_by in gone)
        self._newer = newer
        return now

    def _reread(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            entry.stale = True
            self._plan(entry, 0.0)

    def _plan(self, entry: Entry, at: float) -> None:
        if entry.look_at != at:
            entry.look_at = at
            if at != math.inf:
                heapq.heappush(self._heap, (at, entry.schedule.name))

    def _pop_due(self) -> list[Entry]:
        due: list[Entry] = []
        now = uptime()
        while self._heap and self._heap[0][0] <= now and len(due) < _PER_PASS:
            at, name = heapq.heappop(self._heap)
            entry = self._entries[name]
            if at != entry.look_at:
                continue  # It has been planned for another time since.
            entry.look_at = math.inf
            if entry.stale or (fires_at := self._fires_at(entry)) <= now:
                due.append(entry)
            else:
                self._plan(entry, fires_at)
        return due

    def _handle(self, entries: list[Entry]) -> None:
        """Declare or fire what is due, and plan the next look at each entry."""
        entries = [entry for entry in entries if self._take_over(entry)]
        rows = {row.name: row for row in self._store.schedules.load([e.row.name for e in entries])}
        # After the rows, so that an edition which has just declared one is known.
        now = self._rank_editions()
        room, claim_filter = self._dispatcher.room, self._dispatcher.claim_filter
        writes: dict[Entry, ScheduleWrite] = {}
        for entry in entries:
            stored = rows.get(entry.row.name) or ScheduleRow(entry.row.name)
            entry.took_over &= stored.next_at == entry.row.next_at
            entry.stale = False
            entry.adopt(stored, now)
            if declaration := entry.declaration(self._edition, self._newer, now):
                writes[entry] = declaration
            elif self._fires_at(entry) <= now.mono:
                job = entry.schedule.job
                take = room > 0 and claim_filter.admits(job.queue, job.task, job.pin)
                writes[entry] = entry.firing(now, take=take)
                room -= writes[entry].take
        held = set()
        if writes:
            asked_at = monotonic()
            results = self._store.schedules.write(list(writes.values()), self._registry.id)
            self._dispatcher.accept([result.claim for result in results if result.claim], asked_at)
            for (entry, write), result in zip(writes.items(), results, strict=True):
                self._record(entry, write, result, now)
                if result.held:
                    held.add(entry)
        for entry in entries:
            again_at = uptime() + _HELD_WAIT if entry in held else 0.0
            self._plan(entry, again_at if entry.stale else entry.due_at)

    def _take_over(self, entry: Entry) -> bool:
        """Is this worker to fire it? If not, it is looked at again when the workers change."""
        name, me = entry.schedule.name, self._registry.id
        return all(
            renamed_schedules.take_over(self._store, name, former, me, self._edition)
            for former in entry.former_names
        )

    def _fires_at(self, entry: Entry) -> float:
        if self._owns(entry.schedule):
            return entry.due_at
        return entry.due_at + (_REPEAT_TAKEOVER if entry.took_over else _TAKEOVER)

    def _owns(self, schedule: Schedule) -> bool:
        owner = schedule.pin or owner_of(schedule.name, self._registry.slots)
        return owner == self._registry.me.slot

    def _record(
        self, entry: Entry, write: ScheduleWrite, result: ScheduleResult, now: Moment
    ) -> None:
        if not result.written:
            entry.stale = True
            return
        schedule = entry.schedule
        entry.adopt(result.row, now)
        entry.check_clock = False
        if not write.revises:
            entry.took_over = not self._owns(schedule) and entry.tick_at < now.mono + _FAST
        if not result.skipped:
            return
        self._dispatcher.counters.add(
            schedule.job.queue, schedule.job.task, "skipped", result.skipped
        )
        if now.mono >= entry.quiet_until:
            entry.quiet_until = now.mono + _LOG_SKIPS_EVERY
            log.warning(
                "Schedule %s skipped a tick, because job %d has not finished (%d skipped so far)",
                *(schedule.name, result.row.last_job, result.row.skipped),
            )


def _is_sound(schedule: Schedule) -> bool:
    """Arguments are checked against some annotations only now. One bad schedule stops no other."""
    try:
        return bool(schedule.definition)
    except LiteqError as error:
        log.error("Schedule %s will not fire: %s", schedule.name, error)
        return False
