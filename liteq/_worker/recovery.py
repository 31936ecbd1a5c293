"""Deciding that another worker has died, and taking back its jobs.

There is no leader: every worker judges all the others. Everything here runs on the store thread.
"""

import logging
import math
from collections.abc import Callable, Sequence
from time import monotonic
from typing import NamedTuple

from liteq._model.worker import WorkerRecord
from liteq._store.database import Listener
from liteq._store.store import Store
from liteq._worker.counters import Counters

log = logging.getLogger("liteq.worker")

# Peers may be silent because of an outage that ended just before this worker started.
_WAIT_AFTER_JOINING = 2.0
_LOOK_EVERY = 0.4  # Seconds between checks of peers' locks, where a grace slows recovery.
# A job that holds the GIL would silence each worker in turn, and no outcome of its would be stored.
# So from its second such run on, its worker may be silent for this many times its `stale_after`.
_SECOND_SILENCE = 10


class _Suspicion(NamedTuple):
    since: float
    heartbeat_at: float  # The peer's latest. A newer one starts the wait afresh.


class Recovery:
    """Owns which peers look dead, and how long each still has to show that it is alive."""

    def __init__(
        self,
        store: Store,
        worker_id: str,
        heartbeat_interval: float,
        on_dead: Callable[[Sequence[int]], None],
        counters: Counters,
    ) -> None:
        self.joined_at = 0.0
        self.suspects: dict[str, _Suspicion] = {}
        self._store = store
        self._id = worker_id
        self._heartbeat_interval = heartbeat_interval
        self._on_dead = on_dead
        self._counters = counters
        self._excuse_silence_until = 0.0

    def note_outage(self) -> None:
        """What kept us from the store may have kept the others, so give them time to report."""
        wait = self._heartbeat_interval + self._store.database.grace
        self._excuse_silence_until = monotonic() + wait
        self.suspects.clear()

    def retire_dead(
        self, peers: dict[str, WorkerRecord], listener: Listener, store_now: float
    ) -> float:
        """Retire the dead, and drop them from `peers`. Returns when to look again."""
        now, check_at = monotonic(), math.inf
        locked = [peer.id for peer in peers.values() if peer.locked]
        unlocked = listener.unlocked(locked)
        if locked and self._store.database.grace:
            check_at = now + _LOOK_EVERY
        earlier, self.suspects = self.suspects, {}
        for peer in list(peers.values()):
            is_gone = peer.id in unlocked
            if not (is_gone or self._is_silent(peer, store_now)):
                continue
            suspicion = earlier.get(peer.id)
            if suspicion is None or suspicion.heartbeat_at != peer.heartbeat_at:
                suspicion = _Suspicion(now, peer.heartbeat_at)
            dead_at = suspicion.since + self._store.database.grace
            if not is_gone:
                dead_at = max(dead_at, self.joined_at + _WAIT_AFTER_JOINING)
            if now < dead_at:
                self.suspects[peer.id] = suspicion
                check_at = min(check_at, dead_at)
            else:
                self._retire(peer, is_gone)
                del peers[peer.id]
        return check_at

    def _is_silent(self, peer: WorkerRecord, store_now: float) -> bool:
        due = store_now - peer.stale_after
        if peer.heartbeat_at >= due or monotonic() < self._excuse_silence_until:
            return False
        # A worker keeps its jobs while the server is down, so that time cannot count against it.
        if due <= self._store.database.serving_since() <= store_now:
            return False
        may_wait = store_now - peer.heartbeat_at < _SECOND_SILENCE * peer.stale_after
        return not (peer.locked and may_wait and self._store.workers.stood_still_before(peer.id))

    def _retire(self, peer: WorkerRecord, is_gone: bool) -> None:
        # A worker that had begun to stop has crashed no job.
        held = self._store.reports.running_in(peer.id) if peer.slot else []
        lives, workers = bool(peer.locked) and not is_gone, self._store.workers
        taken, dead_ids = workers.retire(peer.id, peer.heartbeat_at, self._id, lives=lives)
        crashed = set(taken)
        for job_id, queue, task in held:
            if job_id in crashed:
                self._counters.add_untimed(queue, task, "crashed")
            if job_id in dead_ids:
                self._counters.add(queue, task, "dead")
        if taken:
            how = "is gone" if is_gone else "has stopped reporting"
            log.warning("Worker %s %s. Took back its jobs: %s", peer.id, how, taken)
        for job_id in dead_ids:
            log.error("Job %d is dead: its worker crashed while running it alone", job_id)
        self._on_dead(dead_ids)
