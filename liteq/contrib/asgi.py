"""A liteq worker on an ASGI application's own event loop."""

import logging
import math
import multiprocessing
import os
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, Unpack

import anyio
from anyio.abc import TaskGroup

from liteq._client.app import App
from liteq._client.hooks import context_hook
from liteq._errors import ConfigError, LiteqError
from liteq._worker.embedded import SHORT_DRAIN, embedded_worker, with_default_drain
from liteq._worker.options import WorkerOptions, refuse_fixed_slot, resolve
from liteq._worker.worker import Worker
from liteq.contrib._event_handlers import displaced_handlers

__all__ = ["lifespan", "wrap"]

log = logging.getLogger("liteq.worker")

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[Any]]
_Send = Callable[[Any], Awaitable[None]]
_Application = Callable[[Any, _Receive, _Send], Awaitable[None]]


def lifespan(
    jobs: App, inner: Callable[..., Any] | None = None, **worker_options: Unpack[WorkerOptions]
) -> Callable[[Any], AbstractAsyncContextManager[Any]]:
    """For FastAPI and Starlette: `FastAPI(lifespan=lifespan(jobs))`.

    The worker runs inside `inner`, the application's own lifespan, whose state is passed on.
    With no `inner`, it runs between the application's `on_event` handlers.
    The options are those of `liteq.Worker`.
    """
    _check(jobs, worker_options)
    own = None if inner is None else context_hook(inner, "inner=")

    @asynccontextmanager
    async def run(app: Any) -> AsyncIterator[Any]:
        worker = _worker(jobs, worker_options)
        async with AsyncExitStack() as stack:
            state = None
            if own and hasattr(manager := own(app), "__aenter__"):
                state = await stack.enter_async_context(manager)
            elif own:
                state = stack.enter_context(manager)
            else:
                await stack.enter_async_context(displaced_handlers(app, run))
            async with worker:
                yield state

    return run


def wrap(app: _Application, jobs: App, **worker_options: Unpack[WorkerOptions]) -> _Application:
    """For any ASGI application, whether or not it has a lifespan: `app = wrap(app, jobs)`."""
    _check(jobs, worker_options)
    if not callable(app):
        raise ConfigError(f"wrap() takes an ASGI application first, not a {type(app).__name__}.")
    accounted_for = False

    async def application(scope: Any, receive: _Receive, send: _Send) -> None:
        nonlocal accounted_for
        if scope["type"] == "lifespan":
            accounted_for = True
            async with anyio.create_task_group() as group:
                own = _OwnLifespan(app, scope, group)
                await _answer(own, lambda: _worker(jobs, worker_options), receive, send)
                group.cancel_scope.cancel()
            return
        if not accounted_for:
            accounted_for = True
            log.error(
                "This server sends no lifespan events, so no job runs in this process. Turn them "
                "on, or run `liteq worker` as a process of its own."
            )
        await app(scope, receive, send)

    return application


def _check(jobs: App, options: WorkerOptions) -> None:
    if not isinstance(jobs, App):
        raise ConfigError(f"jobs is a {type(jobs).__name__}. Give the liteq.App itself.")
    if options.get("loop"):
        raise ConfigError("loop= cannot be used here, where jobs run on the server's own loop.")
    resolve(options)


def _worker(jobs: App, options: WorkerOptions) -> Worker:
    if os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn/"):
        refuse_fixed_slot("gunicorn")
        options = with_default_drain(options, SHORT_DRAIN)
    elif multiprocessing.parent_process():  # As under `uvicorn --workers`.
        refuse_fixed_slot("this server")
    return embedded_worker(jobs, options)


class _Reported(LiteqError):
    """The wrapped application's own account of why its lifespan failed."""


class _OwnLifespan:
    """Plays the server's part in the wrapped application's lifespan."""

    def __init__(self, app: _Application, scope: _Message, group: TaskGroup) -> None:
        self._app, self._scope, self._group = app, scope, group
        self._listening = False

    async def __aenter__(self) -> None:
        self._ask, self._questions = anyio.create_memory_object_stream[_Message](math.inf)
        self._reply, self._replies = anyio.create_memory_object_stream[_Message](math.inf)
        self._group.start_soon(self._run)
        try:
            await self._go_through("startup")
        except BaseException:
            self._close()
            raise

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            await self._go_through("shutdown")
        finally:
            self._close()

    def _close(self) -> None:
        for stream in (self._ask, self._questions, self._reply, self._replies):
            stream.close()

    async def _go_through(self, phase: str) -> None:
        self._ask.send_nowait({"type": f"lifespan.{phase}"})
        reply = await anext(self._replies, None)  # None once the application has left.
        if reply and reply["type"].endswith(".failed"):
            raise _Reported(reply.get("message", ""))

    async def _run(self) -> None:
        with self._reply:
            try:
                await self._app(self._scope, self._receive, self._send)
            except Exception:
                # Raising is how an application, such as Django, says that it has no lifespan.
                level = logging.WARNING if self._listening else logging.DEBUG
                log.log(level, "The application's own lifespan raised", exc_info=True)

    async def _receive(self) -> _Message:
        self._listening = True
        return await self._questions.receive()

    async def _send(self, message: _Message) -> None:
        if not message["type"].startswith("lifespan."):
            self._listening = False
            raise ConfigError(f"{message['type']} is no answer to a lifespan event.")
        self._listening = not message["type"].endswith(".failed")  # The server logs that one.
        self._reply.send_nowait(message)


async def _answer(
    own: _OwnLifespan, make_worker: Callable[[], Worker], receive: _Receive, send: _Send
) -> None:
    phase = "startup"
    await receive()
    try:
        worker = make_worker()
        async with own, worker:
            await send({"type": "lifespan.startup.complete"})
            phase = "shutdown"
            await receive()
    except Exception as error:
        # If we raised, the server would take it for a lack of support and carry on with no worker.
        message = str(error) if isinstance(error, LiteqError) else traceback.format_exc()
        await send({"type": f"lifespan.{phase}.failed", "message": message})
    else:
        await send({"type": "lifespan.shutdown.complete"})
