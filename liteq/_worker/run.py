"""What a worker's threads share, from one start to its stop."""

from dataclasses import dataclass, field
from time import monotonic

from liteq._errors import LiteqError
from liteq._worker.shutdown import Shutdown
from liteq._worker.waking import Flag

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0


@dataclass
class Run:
    """Owns how one run began and why it ended. A worker that starts again has a new one."""

    burst: bool
    waits_for_store: bool  # Any fault of the store at the start is worth waiting out.
    restarts: bool  # It runs in the background, where no caller would see its error.
    asked_to_stop: Flag = field(default_factory=Flag)  # By the application. Restarts share it.
    started: Flag = field(default_factory=Flag)  # Registered, or else retrying in the background.
    shutdown: Shutdown = field(default_factory=Shutdown)
    error: BaseException | None = None
    has_store_thread: bool = False
    pause: float = 0.0  # How long it waits before it begins.
    _made_at: float = field(default_factory=monotonic)

    @property
    def is_over(self) -> bool:
        return bool(self.shutdown.drained) and not self._goes_on

    @property
    def _goes_on(self) -> bool:
        return self.error is not None and self.restarts and not self.asked_to_stop

    def end(self) -> None:
        """Called when the worker's task has ended, in whatever way."""
        self.shutdown.request(0)
        if not self.has_store_thread:
            self.shutdown.drained.set()
        self.started.set()
        self.shutdown.closed.set()

    def fail(self, error: BaseException) -> None:
        if self.error is None:
            self.error = error
            # A first start's error goes to its caller, and a restart cures no LiteqError.
            self.restarts &= bool(self.started) and not isinstance(error, LiteqError)

    def successor(self) -> "Run | None":
        if not self._goes_on:
            return None
        steady = monotonic() - self._made_at > self.pause + _LONGEST_PAUSE
        pause = _FIRST_PAUSE if steady else min(_LONGEST_PAUSE, 2 * self.pause or _FIRST_PAUSE)
        return Run(False, True, True, self.asked_to_stop, self.started, pause=pause)
