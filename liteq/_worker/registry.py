"""A worker among its peers: its row, its heartbeat and its slot.

Everything here runs on the store thread.
"""

import logging
import os
import socket
from collections.abc import Callable, Sequence
from time import monotonic

from liteq._client.core import Core
from liteq._model.job import ClaimFilter
from liteq._model.stored import UNPINNED, Declaration
from liteq._model.worker import PeerCheck, WorkerRecord
from liteq._store.database import Listener
from liteq._store.store import Store
from liteq._worker.batch import batchings
from liteq._worker.counters import Counters
from liteq._worker.lost_answers import CounterBatches
from liteq._worker.options import Settings
from liteq._worker.recovery import Recovery
from liteq._worker.routing import limit_digests

log = logging.getLogger("liteq.worker")

_PIN_GRACE = 3.0  # Workers that start together get this long to take their slots.
_PIN_REMINDER = 60.0
_COUNTER_SETS_A_SECOND = 100  # More are stored less often, or they would take the time of claims.


class Registry:
    """Owns this worker's row and slot, and its latest view of the other workers."""

    def __init__(
        self,
        core: Core,
        store: Store,
        settings: Settings,
        on_dead: Callable[[Sequence[int]], None],
        counters: Counters,
    ) -> None:
        self.id = os.urandom(7).hex()
        self.me = WorkerRecord(self.id, None, 0.0, 0.0, settings.stale_after, False)
        self.active: dict[str, WorkerRecord] = {}  # Those not stopping, this one included.
        self.stopping = False
        self.check_at = 0.0
        self.settings = settings
        self._core = core
        self._store = store
        self._recovery = Recovery(store, self.id, settings.heartbeat_interval, on_dead, counters)
        self._batches = CounterBatches(store, self.id)
        self._check_every = min(1.0, settings.heartbeat_interval)
        self._beat_at = 0.0
        self._last_check: tuple[float, float] | None = None  # On our clock and on the store's.
        self._skew: tuple[float, float] | None = None  # Bounds on the store's clock minus ours.
        self._pins: tuple[int, frozenset[int]] = (0, frozenset())
        self._complain_at = monotonic() + _PIN_GRACE

    @property
    def slots(self) -> list[int]:
        """The slots that schedules are shared among."""
        if self.settings.count:
            return list(range(1, self.settings.count + 1))
        return sorted({worker.slot for worker in self.active.values() if worker.slot})

    @property
    def in_doubt(self) -> bool:
        """Does a peer look dead, whose jobs may soon come back?"""
        return bool(self._recovery.suspects)

    def claim_filter(self) -> ClaimFilter:
        slot = self.me.slot or UNPINNED
        pins = {slot} if slot in self.settings.isolated else {slot, UNPINNED}
        tasks = frozenset(self._core.definitions)
        return ClaimFilter(self.id, tasks, self.settings.queues, frozenset(pins))

    def join(self, listener: Listener) -> None:
        settings = self.settings
        queues = None if settings.queues is None else sorted(settings.queues)
        tasks, isolated = sorted(self._core.definitions), sorted(settings.isolated)
        host, limits = socket.gethostname(), limit_digests(self._core)
        renamed = dict(self._core.renamed)
        profile = Declaration(
            host, os.getpid(), settings.concurrency, queues, tasks, isolated, limits, renamed
        )
        definitions = dict(self._core.definitions)
        profile.unique = [name for name, task in definitions.items() if task.unique]
        profile.batches = {name: (b.size, b.max_wait) for name, b in batchings(self._core).items()}
        profile.need_version_2 = sorted({d.name for d in definitions.values() if d.needs_version_2})
        # keep=0 is for successes: a cancellation stays visible.
        self._store.inbox.declare_keeps({n: task.keep or None for n, task in definitions.items()})
        self.me.slot, self.me.locked = settings.index, listener.locked
        announces = bool(self._core.hooks.on_dead)
        self.me = self._store.workers.register(self.me, profile, announces=announces)
        self._beat_at = self._recovery.joined_at = monotonic()

    def heartbeat_at(self, counters: Counters) -> float:
        """Counters go with a heartbeat, and bring it forward."""
        pause = 0.0 if self._batches.has_more else self.settings.heartbeat_interval
        if counters or self._batches.unsent:
            pause = min(pause, max(self._check_every, len(counters) / _COUNTER_SETS_A_SECOND))
        return self._beat_at + pause

    def heartbeat(self, counters: Counters) -> None:
        self._store.workers.heartbeat(self.id)
        self._batches.send(counters)
        self._beat_at = monotonic()
        self._store.database.verify()

    def leave(self, counters: Counters) -> None:
        self._batches.send(counters, last=True)
        self._store.workers.retire(self.id)

    def note_outage(self) -> None:
        self._recovery.note_outage()
        self._beat_at = 0.0

    def check_peers(self, listener: Listener) -> tuple[PeerCheck, float]:
        """Read the workers' rows and act on them. Also returns any step of the store's clock."""
        if not listener.reconnect():
            self._beat_at = 0.0  # With the lock lost, only heartbeats show that we are alive.
        asked_at = monotonic()
        found = self._store.workers.check_peers(self.id)
        now = monotonic()
        self.check_at = now + self._check_every
        ours, theirs = self._last_check or (now, found.now)
        self._last_check = now, found.now
        if max(now - ours, found.now - theirs) > 2 * self._check_every + 0.1:
            self.note_outage()

        peers = {worker.id: worker for worker in found.workers}
        if self.id not in peers and not self.stopping:
            log.warning("This worker was given up for dead, and its jobs taken. It joins again.")
            self.join(listener)
        self.me = peers.pop(self.id, self.me)
        self._store.database.end_stalled_sessions(self.me.stale_after)
        look_again_at = self._recovery.retire_dead(peers, listener, found.now)
        self.check_at = min(self.check_at, look_again_at)
        self.active = {m.id: m for m in (self.me, *peers.values()) if m.slot}
        if not self.stopping:
            self._take_lower_slot()
            self._report_unheld_slots(now)
        elif self.me.slot:
            self._store.workers.reslot(self.id, None)
            self.me.slot = None
        return found, self._clock_step(found.now - now, found.now - asked_at)

    def _clock_step(self, least: float, most: float) -> float:
        """How many seconds the store's clock has jumped against ours, or 0.

        Slow drift counts once it adds up, or a tick that is weeks away would come late.
        """
        low, high = self._skew or (least, most)
        step = least - high if least > high + 1.0 else most - low if most < low - 1.0 else 0.0
        if step or self._skew is None:
            self._skew = least, most
        return step

    def _pinned(self) -> frozenset[int]:
        definitions, schedules = self._core.definitions, self._core.schedules
        if self._pins[0] != (size := len(definitions) + len(schedules)):
            pins = {d.pin for d in list(definitions.values())}
            pins |= {schedule.pin for schedule in list(schedules.values())}
            self._pins = size, frozenset(pins - {UNPINNED})
        return self._pins[1]

    def _take_lower_slot(self) -> None:
        """The highest worker that may move takes the lowest free slot, so slots stay 1 to N."""
        if self.settings.index:
            return
        held = self.slots
        movable = set(held) - self._pinned() - self.settings.isolated
        holes = set(range(1, self.me.slot or 0)).difference(held)
        if holes and self.me.slot == max(movable, default=None):
            self._store.workers.reslot(self.id, min(holes))
            self.check_at = 0.0

    def _report_unheld_slots(self, now: float) -> None:
        """Say so, and keep saying so, while some jobs have no slot to run in."""
        held = {worker.slot for worker in self.active.values()}
        vacant = sorted(self._pinned().difference(held))
        all_isolated = held <= self.settings.isolated
        if not (vacant or all_isolated):
            self._complain_at = now + _PIN_GRACE
        if now < self._complain_at:
            return
        self._complain_at = now + _PIN_REMINDER
        if vacant:
            log.error(
                "No worker holds slot %s, so what is pinned there with worker= is not running. "
                "Start more workers, or change the pin.",
                ", ".join(map(str, vacant)),
            )
        if all_isolated:
            log.error(
                "Every worker is in an isolated slot, so only pinned jobs are running. "
                "Start more workers, or shorten LITEQ_ISOLATED_WORKERS."
            )
