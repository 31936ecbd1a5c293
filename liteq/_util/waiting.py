"""Waits, by threads and by async tasks, that another thread ends."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_IDLE_LIFE = 1.0


class Wait:
    """One thread's wait."""

    def __init__(self) -> None:
        self.abandoned = False
        self._lock = threading.Lock()
        self._lock.acquire()

    def wait(self, timeout: float | None = None) -> None:
        self._lock.acquire(timeout=-1 if timeout is None else min(timeout, threading.TIMEOUT_MAX))
        self.abandoned = True

    def end(self) -> None:
        self._lock.release()


class AsyncWait:
    """One task's wait, on asyncio or trio. anyio's own would cost more than an enqueue does."""

    def __init__(self) -> None:
        import asyncio

        self.abandoned = False
        self._future: asyncio.Future[None] | None = None
        self.call_soon: Callable[..., object]
        try:
            loop = asyncio.get_running_loop()
            self._future, self.call_soon = loop.create_future(), loop.call_soon_threadsafe
        except RuntimeError:
            import trio

            self._event = trio.Event()
            self.call_soon = trio.lowlevel.current_trio_token().run_sync_soon

    async def wait(self) -> None:
        try:
            await (self._future or self._event.wait())
        finally:
            self.abandoned = True

    def end(self) -> None:
        """Call it only on the waiting task's loop. Other threads use `end_all`."""
        if self._future is None:
            self._event.set()
        elif not self._future.done():
            self._future.set_result(None)


def end_all(waits: Iterable[Wait | AsyncWait]) -> None:
    """From any thread. Each loop is woken once."""
    by_loop: dict[Callable[..., object], list[AsyncWait]] = {}
    for wait in waits:
        if isinstance(wait, AsyncWait):
            by_loop.setdefault(wait.call_soon, []).append(wait)
        else:
            wait.end()
    for call_soon, on_loop in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed.
            call_soon(_end_each, on_loop)


def _end_each(waits: list[AsyncWait]) -> None:
    for wait in waits:
        wait.end()


class RequestThread(Generic[T]):
    """Owns a queue of requests, and a thread that serves them and lives only while they come."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()
        _servers.add(self)

    def reset(self) -> None:
        self._requests: SimpleQueue[T] = SimpleQueue()
        self._running = threading.Lock()

    def serve(self, requests: list[T]) -> float | None:
        """Returns the time until it should be called again, if no request comes before."""
        raise NotImplementedError

    def submit(self, request: T) -> None:
        self._requests.put(request)
        if self._running.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, name=self._name, daemon=True).start()
            except RuntimeError:
                self._running.release()
                raise

    def _run(self) -> None:
        requests, pause = self._requests, None
        while True:
            try:
                taken = [requests.get(timeout=_IDLE_LIFE if pause is None else pause)]
            except Empty:
                taken = []
            if taken or pause is not None:
                taken += [requests.get() for _ in range(requests.qsize())]
                pause = self.serve(taken)
                del taken
                continue
            self._running.release()
            # A request that came just before the release has started no thread.
            if requests.empty() or not self._running.acquire(blocking=False):
                return


_servers: "weakref.WeakSet[RequestThread[Any]]" = weakref.WeakSet()


def _reset_all() -> None:
    """A forked child has none of its parent's threads, and must not serve their requests."""
    for server in _servers:
        server.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
