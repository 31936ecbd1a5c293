"""Giving up a worker's jobs when it cannot reach the store, before its peers may take them."""

import logging
import math
import threading
from collections.abc import Callable
from time import monotonic

from liteq._store.contact import Contact
from liteq._worker.log_relay import LogRelay

log = logging.getLogger("liteq.worker")

_LOOK_EVERY = 0.1
_TIME_TO_END = 0.2  # The least time that a job gets to stop, before a peer may take it.
_PAUSE = 1.0  # A look that is so late shows that the whole process stood still.


class CutOffWatch(threading.Thread):
    """Owns the time at which a worker that cannot reach the store must give up its jobs.

    It has a thread of its own, since the store thread may be stuck waiting for an answer.
    `give_up` tells the running jobs to stop, and returns their ids.
    """

    def __init__(
        self,
        contact: Contact,
        stale_after: float,
        grace: float,
        has_peers: Callable[[], bool],
        give_up: Callable[[], list[int]],
    ) -> None:
        super().__init__(name="liteq-watch", daemon=True)
        self._contact = contact
        self._stale_after = stale_after
        self._grace = grace
        self._has_peers = has_peers
        self._give_up = give_up
        self._hung_up_at = math.inf
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    def run(self) -> None:
        with LogRelay():
            self._watch()

    def _watch(self) -> None:
        looked_at, not_before, was_late = monotonic(), 0.0, False
        while not self._closed.wait(_LOOK_EVERY):
            now = monotonic()
            if now - looked_at > _PAUSE:
                # The store thread has had no chance to report, and will soon know what is ours.
                not_before = now + self._grace
            looked_at = now
            is_late = now >= max(self._deadline(now), not_before)
            if is_late and not was_late and (job_ids := self._give_up()):
                log.warning(
                    "This worker is cut off from the store, and a peer may soon take its jobs. "
                    "It tells them to stop: %s",
                    job_ids,
                )
            was_late = is_late

    def _deadline(self, now: float) -> float:
        contact = self._contact
        self._hung_up_at = min(self._hung_up_at, now) if contact.has_hung_up() else math.inf
        # Peers wait for their grace on top of this, which is the jobs' time to end.
        deadline = contact.silent_since + self._stale_after
        if not self._has_peers():
            return deadline
        unlocked_since = min(contact.unlocked_since, self._hung_up_at)
        return min(deadline, unlocked_since + self._grace - _TIME_TO_END - _LOOK_EVERY)
