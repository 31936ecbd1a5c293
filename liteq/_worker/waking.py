"""The ways that the worker's threads and its loop wake one another."""

import asyncio
import socket
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any

import anyio
import anyio.lowlevel


class Waker:
    """Wakes the store thread from its wait for wakeups. `wake` never blocks."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._woken = False

    def fileno(self) -> int:
        return self._reader.fileno()

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            with suppress(OSError):
                self._writer.send(b"!")

    def clear(self) -> None:
        """Call it before reading what other threads have queued."""
        try:
            self._reader.recv(4096)
        except BlockingIOError:
            return  # A thread that has yet to send will wake us again.
        self._woken = False

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


class WatchedTask(asyncio.Task[None]):
    """Lets its code see each cancellation as it is made, which may be long before it arrives."""

    is_first: Callable[[], bool] | None = None

    def cancel(self, msg: Any = None) -> bool:
        # anyio knows its own cancellations by their message, and a scope of the job's could take
        # this one for itself.
        return super().cancel(None if self.is_first and self.is_first() else msg)


_tasks: set[WatchedTask] = set()  # A loop holds its tasks only weakly.


class Loop:
    """The running asyncio or trio loop, for what anyio offers only with a wait or a task group."""

    def __init__(self) -> None:
        self._native: Any = anyio.lowlevel.current_token().native_token
        self._is_asyncio = isinstance(self._native, asyncio.AbstractEventLoop)
        self.new_scope = type(anyio.CancelScope())  # anyio's own asks each time which loop runs.
        self._cancelled = anyio.get_cancelled_exc_class()
        self._owner = asyncio.current_task() if self._is_asyncio else None

    @property
    def is_ending(self) -> bool:
        """Given a cancellation that is not ours: is it that of all tasks, at the loop's end?"""
        if self._owner is None:
            return True  # On trio, nothing else can cancel a task from outside.
        return self._owner.cancelling() > 0 or not self._native.is_running()

    def is_cancellation(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return all(map(self.is_cancellation, error.exceptions))
        discarded = isinstance(error, GeneratorExit) and self._is_asyncio and self.is_ending
        return discarded or isinstance(error, self._cancelled)

    def call_soon(self, fn: Callable[..., object], *args: object) -> bool:
        """From any thread, without waiting. False if the loop has ended."""
        try:
            if self._is_asyncio:
                self._native.call_soon_threadsafe(fn, *args)
            else:
                self._native.run_sync_soon(fn, *args)
        except RuntimeError:
            return False
        return True

    def spawn(
        self, fn: Callable[[], Coroutine[Any, Any, None]], context: Context | None = None
    ) -> None:
        """Start a task in no group or scope, so that whatever it does, no other is harmed."""
        if task := self.spawn_unowned(fn, context):
            _tasks.add(task)
            task.add_done_callback(_tasks.discard)

    def spawn_unowned(
        self, fn: Callable[[], Coroutine[Any, Any, None]], context: Context | None = None
    ) -> WatchedTask | None:
        """The same, but the caller must keep what it returns until the task ends."""
        context = Context() if context is None else context
        if self._is_asyncio:
            return WatchedTask(fn(), loop=self._native, name="liteq", context=context)
        import trio

        trio.lowlevel.spawn_system_task(_contained, fn, name="liteq", context=context)
        return None


async def _contained(fn: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """trio raises when a task ends with a nursery open, which in a system task is fatal."""
    import trio

    with suppress(Exception):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fn, name="liteq")


class Flag:
    """An event that any thread can set, and that threads and async tasks can wait for."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._listeners: list[Callable[[], object]] = []

    def __bool__(self) -> bool:
        return self._event.is_set()

    def set(self) -> None:
        self._event.set()
        for listener in list(self._listeners):
            listener()

    def when_set(self, listener: Callable[[], object]) -> None:
        """The listener may be called twice."""
        self._listeners.append(listener)
        if self:
            listener()

    def wait(self, timeout: float | None = None) -> bool:
        return self._event.wait(timeout and min(timeout, threading.TIMEOUT_MAX))

    async def await_(self, timeout: float | None = None) -> bool:
        loop, event = Loop(), anyio.Event()
        self.when_set(lambda: loop.call_soon(event.set))
        with anyio.move_on_after(timeout):
            await event.wait()
        return bool(self)
