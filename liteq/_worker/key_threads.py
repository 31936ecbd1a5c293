"""Threads for tasks' key functions, which may be slow, and so never run on the store thread."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

from liteq._util.threads import fulfil

T = TypeVar("T")
Call = tuple[Future[Any], Callable[[], Any]]

TIMEOUT = 5.0
_MOST_HUNG = 4
_IDLE = 0.5


class KeyThreads:
    """Owns a thread for each task, so that one task's key function holds up no other's."""

    def __init__(self) -> None:
        self._by_task: dict[str, _TaskThread] = {}

    def submit(self, task: str, fn: Callable[[], T]) -> Future[T]:
        """The future is cancelled if no thread can be had for it."""
        if task not in self._by_task:
            self._by_task[task] = _TaskThread(task)
        future: Future[T] = Future()
        self._by_task[task].add((future, fn))
        return future

    def busy_for(self, task: str) -> float:
        """How long the task's present call has run."""
        return self._by_task[task].busy_for

    def expire(self) -> None:
        """Fail the calls that have run for too long. Call it now and then while waiting."""
        for thread in self._by_task.values():
            thread.expire()


class _TaskThread:
    """Owns the thread that makes one task's calls in order. It ends when it is idle."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._changed = threading.Condition()
        self._calls: deque[Call] = deque()
        self._thread: threading.Thread | None = None
        self._hung: list[threading.Thread] = []  # A thread cannot be killed, only replaced.
        self._current: tuple[Future[Any], float] | None = None  # With its start.

    @property
    def busy_for(self) -> float:
        return monotonic() - current[1] if (current := self._current) else 0.0

    def add(self, call: Call) -> None:
        with self._changed:
            self._calls.append(call)
            self._changed.notify()
            if self._thread is None:
                self._start()

    def expire(self) -> None:
        with self._changed:
            if not (self._thread and self._current and self.busy_for > TIMEOUT):
                return
            late = (
                f"The key function for {self._task} took more than {TIMEOUT:g} s. "
                "Compute the key from the arguments alone."
            )
            with suppress(InvalidStateError):  # It has just returned.
                self._current[0].set_exception(TimeoutError(late))
            self._hung.append(self._thread)
            self._thread = self._current = None
            self._start()

    def _start(self) -> None:
        self._hung = [thread for thread in self._hung if thread.is_alive()]
        if len(self._hung) < _MOST_HUNG:
            thread = threading.Thread(target=self._work, name="liteq-key", daemon=True)
            with suppress(RuntimeError):  # The process is at its limit of threads.
                thread.start()
                self._thread = thread
        while self._thread is None and self._calls:
            self._calls.popleft()[0].cancel()

    def _work(self) -> None:
        while call := self._next():
            with suppress(InvalidStateError):  # It has expired.
                fulfil(*call)

    def _next(self) -> Call | None:
        with self._changed:
            if self._thread is not threading.current_thread():
                return None
            self._current = None
            if not self._changed.wait_for(lambda: self._calls, _IDLE):
                self._thread = None
                return None
            call = self._calls.popleft()
            self._current = call[0], monotonic()
            return call
