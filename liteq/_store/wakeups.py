"""How a busy producer skips most wakeups.

A worker that hears of work looks again one window later, so a job committed within a window of
this process's last wakeup needs none of its own. A producer that keeps filling its windows says
that it is streaming. Workers then look by themselves for many windows, and claim in batches.
"""

from time import monotonic

from liteq._model.stored import NO_WAKEUP, Wakeup

_STREAM = Wakeup.WORK | Wakeup.STREAM
_JOBS_IN_A_STREAM = 3  # In one window, after the job that opened it.
_WINDOWS_IN_A_STREAM = 25
_WINDOWS_BETWEEN_LOOKS = 2.5


class Throttle:
    """The producer's half. Owns the time until which workers will look unasked."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._until = 0.0
        self._covered = 0
        self._enough = _JOBS_IN_A_STREAM

    def owed(self) -> Wakeup:
        """The wakeup that work committed by now needs. No wakeup if workers will look anyway."""
        late = monotonic() - self._until
        if late < 0:
            return NO_WAKEUP
        return _STREAM if self._covered >= self._enough and late < self._window else Wakeup.WORK

    def skipped(self) -> None:
        self._covered += 1

    def sent(self, wakeup: Wakeup, began: float) -> None:
        """Record a wakeup that was sent no earlier than the monotonic time `began`."""
        if Wakeup.WORK in wakeup:
            windows = _WINDOWS_IN_A_STREAM if Wakeup.STREAM in wakeup else 1
            self._until = max(self._until, began + windows * self._window)
            self._covered, self._enough = 0, windows * _JOBS_IN_A_STREAM


class FollowUpLooks:
    """The worker's half. Owns the further looks that it owes after a wakeup."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._at: float | None = None
        self._until = 0.0
        self.add_to(_STREAM)  # A producer may have begun to stream before we listened.

    def shorten(self, timeout: float) -> float:
        return timeout if self._at is None else max(0.0, min(timeout, self._at - monotonic()))

    def add_to(self, heard: Wakeup) -> Wakeup:
        now = monotonic()
        if heard and Wakeup.WORK in heard:
            windows = _WINDOWS_IN_A_STREAM if Wakeup.STREAM in heard else 1
            self._at = now + self._window
            self._until = max(self._until, now + windows * self._window)
        elif self._at is not None and now >= self._at:
            self._at = now + _WINDOWS_BETWEEN_LOOKS * self._window if now < self._until else None
            return heard | _STREAM
        return heard
