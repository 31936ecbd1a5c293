"""The three places where a job can run: a thread, the loop and a child process."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from liteq._client.core import Core
from liteq._client.current_job import Interruption
from liteq._errors import ConfigError
from liteq._model.job import Outcome
from liteq._worker.attempt import Attempt, CannotStart
from liteq._worker.child_limits import ChildLimits
from liteq._worker.executors.tasks import Tasks
from liteq._worker.executors.threads import Threads
from liteq._worker.stop_signal import StopSignal
from liteq._worker.waking import Loop, Waker

if TYPE_CHECKING:
    from liteq._worker.executors.processes import Children


LONGEST_WAIT = 0.05  # For a slot, by a job that was claimed ahead.


class Executors:
    """Owns where and when an attempt starts. Outcomes come back through `finished`.

    An attempt that ends passes its slot to the first that is `waiting`, so that the store thread
    need not wake between quick jobs.
    """

    def __init__(
        self,
        core: Core,
        target: str | None,
        child_limits: ChildLimits,
        loop: Loop,
        waker: Waker,
        stopping: Callable[[], bool],
    ) -> None:
        self.finished: deque[Outcome] = deque()
        self.waiting: deque[Attempt] = deque()
        self.wait_ends_at = 0.0  # After this, no waiting attempt starts: its claim may be stale.
        self.tasks = Tasks(loop, self.finished.append, waker.wake, self._next_on_loop)
        self._threads = Threads(
            self.finished.append, waker, self._run_in_child, self._next_in_thread
        )
        self._core, self._target, self._stopping = core, target, stopping
        self._child_limits = child_limits
        self._children: Children | None = None
        self._first_child = threading.Lock()

    @property
    def backlog(self) -> bool:
        """Are there jobs that have been given a slot, and not yet begun?"""
        return self._threads.backlog or self.tasks.backlog

    def start(
        self, attempts: Sequence[Attempt], free: int, slots: int, claimed: Collection[Attempt]
    ) -> None:
        """Start the first `free` of these attempts, and have the others wait."""
        stop_signal = StopSignal(self._stopping)
        for attempt in attempts:
            attempt.stop_signal = stop_signal
        on_loop = [attempt for attempt in attempts[:free] if attempt.on_loop]
        in_threads = [attempt for attempt in attempts[:free] if not attempt.on_loop]
        lack = None
        if self._threads.count < min(slots, len(claimed)) and not all(a.on_loop for a in attempts):
            lack = self._threads.grow(min(slots, sum(not a.on_loop for a in claimed)))
        if len(attempts) > free:
            self.wait_ends_at = 0.0 if lack else monotonic() + LONGEST_WAIT
            self.waiting.extend(attempts[free:])
        if on_loop:
            self.tasks.start(on_loop)
        self._threads.start(in_threads, lack)

    def take_back(self) -> list[Attempt]:
        """The attempts that are waiting, which then never start."""
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self.waiting.popleft())
        return taken

    def _next(self) -> Attempt | None:
        try:
            return self.waiting.popleft() if monotonic() < self.wait_ends_at else None
        except IndexError:
            return None

    def _next_in_thread(self) -> Attempt | None:
        if (attempt := self._next()) and attempt.definition.is_async and attempt.on_loop:
            self.tasks.start([attempt])
            return None
        return attempt

    def _next_on_loop(self) -> Attempt | None:
        if (attempt := self._next()) and not attempt.on_loop:
            self._threads.start([attempt])
            return None
        return attempt

    def interrupt(self, attempt: Attempt, why: Interruption) -> None:
        if attempt.interruption is None:
            attempt.interruption = why
            if attempt.on_loop:
                self.tasks.interrupt(attempt)

    def close(self) -> None:
        if self._children:
            self._children.close()
        self._threads.close()

    def _run_in_child(self, attempt: Attempt) -> Outcome:
        try:
            from liteq._worker.executors.processes import Children
        except ImportError as error:
            refusal = (
                f'executor="process" needs a POSIX system, and this is none ({error}). Leave the '
                "option out, or run this task's worker on Linux or macOS."
            )
            return attempt.outcome(error=ConfigError(refusal))
        except OSError as error:
            return attempt.outcome(error=CannotStart(f"no process could start for it ({error})"))
        with self._first_child:
            self._children = self._children or Children(
                self._core, self._target, self._child_limits
            )
        return self._children.run(attempt)
