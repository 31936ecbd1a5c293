"""Calling the `on_dead` hooks, on the loop and in turn. A slow one does not hold up the rest."""

import inspect
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
import anyio.to_thread

from liteq._client.core import Core
from liteq._client.job import Job
from liteq._errors import StoreError
from liteq._model.failure import drop_own_frames
from liteq._worker.waking import Loop

log = logging.getLogger("liteq.worker")

_PATIENCE = 2.0  # How long a call may hold up the next.


@dataclass
class _Death:
    job_id: int
    calls_left: int
    told_all: bool = True  # No call was cancelled, or kept from being made.


class OnDead:
    """Owns the calls that are still to be made. Like an attempt, each has a task of its own."""

    def __init__(self, core: Core, loop: Loop, wake: Callable[[], object]) -> None:
        self.ended: deque[tuple[int, bool]] = deque()  # A job, and whether every hook heard of it.
        self._wake = wake
        self._core = core
        self._loop = loop
        self._context = copy_context()
        self._waiting: deque[tuple[_Death, Callable[..., Any]]] = deque()
        self._scopes: set[anyio.CancelScope] = set()  # Those of the calls being made.
        self._calling = self._closed = False

    @property
    def pending(self) -> bool:
        return bool(self._waiting or self._scopes)

    @property
    def has_room(self) -> bool:
        return not (self._waiting or self._calling)

    def add(self, job_ids: Sequence[int]) -> None:
        """Called on the store thread."""
        hooks = list(self._core.hooks.on_dead)
        deaths = [_Death(job_id, len(hooks)) for job_id in job_ids]
        self._waiting.extend([(death, hook) for death in deaths for hook in hooks])
        self._loop.call_soon(self._start_next)

    def close(self) -> None:
        self._closed = True
        for scope in self._scopes:
            scope.cancel()

    def _start_next(self) -> None:
        if self._waiting and not (self._calling or self._closed):
            self._calling = True
            self._loop.spawn(self._take_turn)

    async def _take_turn(self) -> None:
        scope, ended = anyio.CancelScope(), anyio.Event()
        self._scopes.add(scope)  # First, so that `pending` stays true for the store thread.
        death, hook = self._waiting.popleft()
        if self._closed:
            scope.cancel()
        try:
            self._loop.spawn(partial(self._call, death, hook, scope, ended), self._context.copy())
            with anyio.move_on_after(_PATIENCE):
                await ended.wait()
            if not ended.is_set():
                what = "The on_dead hook %r is still running for job %d, and later calls go ahead"
                log.warning(what, hook, death.job_id)
        finally:
            self._calling = False
            self._loop.call_soon(self._start_next)

    async def _call(
        self, death: _Death, hook: Callable[..., Any], scope: anyio.CancelScope, ended: anyio.Event
    ) -> None:
        job_id, info = death.job_id, None
        with suppress(RuntimeError), scope:  # The hook may leave a scope of its own open.
            try:
                info = await Job[object](self._core, job_id).ainfo()
                is_async = inspect.iscoroutinefunction(hook)
                called = hook(info) if is_async else await _in_a_thread(partial(hook, info))
                if inspect.isawaitable(called):
                    await called
            except BaseException as error:
                ending = self._closed or self._loop.is_ending
                if ending and self._loop.is_cancellation(error):
                    death.told_all = False
                elif info is None and isinstance(error, StoreError):
                    death.told_all = False
                    log.warning("The on_dead call for job %d is put off: %s", job_id, error)
                else:
                    with suppress(Exception):  # Its attributes may raise.
                        drop_own_frames(error)
                    log.exception("The on_dead hook %r failed for job %d", hook, job_id)
        death.calls_left -= 1
        if not death.calls_left:
            self.ended.append((job_id, death.told_all))
            self._wake()
        self._scopes.discard(scope)
        ended.set()


async def _in_a_thread(call: Callable[[], object]) -> object:
    """With a limiter of its own, so that calls that hang use up no threads that others need."""
    limiter = anyio.CapacityLimiter(1)
    return await anyio.to_thread.run_sync(call, limiter=limiter, abandon_on_cancel=True)
