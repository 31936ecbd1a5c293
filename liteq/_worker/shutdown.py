"""Stopping a worker: the phases, and how long each may take."""

import math
from collections.abc import Callable
from time import monotonic
from typing import Literal

from liteq._worker.waking import Flag

CANCEL_GRACE = 1.0  # How long cancelled jobs get to unwind, after the drain.
_STORE_GRACE = 1.5  # After that, how long to wait for a store that does not answer.
_LIFESPAN_GRACE = 10.0

# Draining waits for running jobs, and cancelling for those that can be stopped to unwind.
Phase = Literal["running", "draining", "cancelling", "stopped"]


class Shutdown:
    """Owns a worker's way from running to stopped. Any thread may ask for it, and wait for it."""

    def __init__(self) -> None:
        self.drained = Flag()  # All that can be waited for has ended.
        self.closed = Flag()  # The lifespan is over too.
        self.wake: Callable[[], object] = lambda: None  # Wakes the store thread, once there is one.
        self._deadline = math.inf
        self._heard_at: float | None = None
        self._loop_is_stuck = False

    def is_requested(self) -> bool:
        return self._deadline != math.inf

    def request(self, drain_timeout: float) -> None:
        """A second request can only bring the deadline forward."""
        self._deadline = min(self._deadline, monotonic() + drain_timeout)
        self.wake()

    # For the store thread.

    def begin(self) -> bool:
        """Note that the store thread has heard of the request. True the first time."""
        first = self._heard_at is None
        if first:
            self._heard_at = monotonic()
        return first

    @property
    def phase(self) -> Phase:
        if self._heard_at is None:
            return "running"
        # A thread that heard late still needs time to mark the worker as stopping. Without that
        # mark, peers count a crash against each of its jobs.
        late = monotonic() - max(self._deadline, self._heard_at)
        return "draining" if late < 0 else "cancelling" if late < CANCEL_GRACE else "stopped"

    def stop_waiting(self, *, loop_is_stuck: bool) -> None:
        """Let `stop` and `run` return, although some jobs are still running."""
        self._loop_is_stuck = loop_is_stuck
        self.drained.set()

    # For those who wait.

    def drain_time_left(self) -> float:
        if self.drained:
            return 0.0
        return max(0.0, self._deadline + CANCEL_GRACE + _STORE_GRACE - monotonic())

    def closing_time(self) -> float:
        """How long to wait for `closed` once the drain is over."""
        return _LIFESPAN_GRACE if self.drained and not self._loop_is_stuck else 0.0
