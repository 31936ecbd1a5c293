"""The steps that an attempt has under way. A job may run several, in threads or tasks."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any

from liteq._util.threads import fulfil

if TYPE_CHECKING:
    from asyncio import Task

Save = Future[str | None]

_LOOK_EVERY = 0.005


class StepCall:
    """One call of a step's function. It is among `calls` for the length of a `with` block."""

    __slots__ = ("_calls", "_cancels_before", "_outer", "is_async", "saw_cancelled", "task")

    def __init__(self, calls: "set[StepCall]", is_async: bool) -> None:
        self.is_async = is_async
        self.saw_cancelled = False
        self.task: Task[Any] | None = None
        if is_async:
            import asyncio

            with suppress(RuntimeError):  # On trio.
                self.task = asyncio.current_task()
        self._cancels_before = self.task.cancelling() if self.task else 0
        self._calls = calls

    def __enter__(self) -> "StepCall":
        self._calls.add(self)
        self._outer = _inside.set((*(_inside.get() or ()), self))
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._calls.discard(self)
        try:  # noqa: SIM105
            _inside.reset(self._outer)
        except ValueError:  # A discarded task is closed in another's context.
            pass

    @property
    def may_begin_late(self) -> bool:
        """May it begin although its job has failed? It may inside a step or a hook."""
        return self._outer.old_value not in (None, Token.MISSING)

    @property
    def was_cancelled(self) -> bool:
        return self.task is not None and self.task.cancelling() > self._cancels_before


# The steps that the current code is inside. Only code that has a value here may begin a step once
# its job has failed.
_inside: ContextVar[tuple[StepCall, ...] | None] = ContextVar("liteq_step_calls", default=None)


def allow_late_steps() -> None:
    """Let this thread or task begin steps although its job has failed, as a hook may."""
    _inside.set(())


def is_inside_step() -> bool:
    return bool(_inside.get())


class RunningSteps:
    """Owns the calls of steps that have not ended, and the saves that async steps have begun."""

    def __init__(self) -> None:
        self.saves: dict[str, Save] = {}  # By name, until the step has returned to the job.
        self._calls: set[StepCall] = set()
        self._queue: deque[tuple[Save, Callable[[], str | None]]] = deque()
        self._queue_lock = threading.Lock()

    def call(self, *, is_async: bool) -> StepCall:
        return StepCall(self._calls, is_async)

    def note_cancelled_was_seen(self) -> None:
        """Mark the steps whose code saw `cancelled`.

        A thread that a step started cannot be traced to it, so then all are marked.
        """
        for call in _inside.get() or self._calls.copy():
            call.saw_cancelled = True

    def begin_save(self, save: Callable[[], str | None]) -> Save:
        """Saves take turns on one thread, which lasts only while there are some."""
        future: Save = Future()
        with self._queue_lock:
            self._queue.append((future, save))
            if len(self._queue) > 1:
                return future
        try:
            threading.Thread(target=self._save_all, name="liteq-steps", daemon=True).start()
        except RuntimeError:  # The process is at its limit of threads, or is exiting.
            self._save_all()
        return future

    def _save_all(self) -> None:
        more = True
        while more:
            fulfil(*self._queue[0])
            with self._queue_lock:
                self._queue.popleft()
                more = bool(self._queue)

    # At the attempt's end.

    def wait_for_threads(self) -> None:
        """An async step of a sync job is not waited for, since its loop may never run again."""
        while any(not call.is_async for call in self._calls.copy()):
            time.sleep(_LOOK_EVERY)

    async def await_calls(self) -> None:
        """If the wait is cancelled, so are the steps, which then have the job's grace to unwind."""
        import anyio

        for _ in range(2):
            with suppress(anyio.get_cancelled_exc_class()):
                while self._calls:
                    await anyio.sleep(_LOOK_EVERY)
            for task in {call.task for call in self._calls.copy() if call.task}:
                task.get_loop().call_soon_threadsafe(task.cancel)

    def wait_for_saves(self) -> None:
        if self.saves:
            wait(self.saves.copy().values())

    async def await_saves(self) -> None:
        import anyio

        with anyio.CancelScope(shield=True):
            while not all(save.done() for save in self.saves.copy().values()):
                await anyio.sleep(_LOOK_EVERY)
