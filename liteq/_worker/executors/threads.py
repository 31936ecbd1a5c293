"""Threads for sync jobs. They are daemons, since a stuck job must not keep its process alive."""

import threading
from collections.abc import Callable, Sequence
from contextvars import Context
from queue import SimpleQueue

from liteq._model.job import Outcome
from liteq._worker.attempt import Attempt, CannotStart
from liteq._worker.calling import run_job
from liteq._worker.waking import Waker

Lack = tuple[int, CannotStart]  # How many threads could not be started, and why.


class Threads:
    """Owns the job threads. They start as they are needed, and last as long as the worker.

    `start` queues an attempt, and `_work` runs it. `finish` adds its outcome to
    `Executors.finished`, from where `Dispatcher.finish_and_claim` stores it.
    """

    def __init__(
        self,
        finish: Callable[[Outcome], None],
        waker: Waker,
        run_in_child: Callable[[Attempt], Outcome],
        take_next: Callable[[], Attempt | None],
    ) -> None:
        self._finish = finish
        self._waker = waker
        self._run_in_child = run_in_child
        self._take_next = take_next
        self._feed: SimpleQueue[Attempt | None] = SimpleQueue()
        self.count = 0

    @property
    def backlog(self) -> bool:
        return not self._feed.empty()

    def grow(self, count: int) -> Lack | None:
        while self.count < count:
            name = f"liteq-job-{self.count + 1}"
            try:
                threading.Thread(target=self._work, name=name, daemon=True).start()
            except RuntimeError as error:
                advice = "Lower the concurrency, or raise the limit on threads"
                return count - self.count, CannotStart(f"{error}. {advice}")
            self.count += 1
        return None

    def start(self, attempts: Sequence[Attempt], lack: Lack | None = None) -> None:
        for position, attempt in enumerate(attempts):
            if lack and position >= len(attempts) - lack[0]:
                self._finish(attempt.outcome(error=lack[1]))
            else:
                self._feed.put(attempt)

    def close(self) -> None:
        for _ in range(self.count):
            self._feed.put(None)

    def _work(self) -> None:
        feed = self._feed
        while attempt := feed.get():
            while attempt:
                run = self._run_in_child if attempt.definition.in_child_process else run_job
                outcome = Context().run(run, attempt)
                # In this order, or the store thread could see a free slot that is about to be used.
                attempt = self._take_next()
                self._finish(outcome)
            del outcome
            # Quick jobs are reported together, by whichever thread ends the last of them.
            if feed.empty():
                self._waker.wake()
