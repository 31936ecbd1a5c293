"""Treating the ORM's connections around a job as Django does around a request."""

import asyncio
import threading
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from typing import Any

import anyio
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import Error, connections, reset_queries

from liteq._client.current_job import CurrentJob

_thread = threading.local()


class _Closer:
    """Closes a thread's persistent connections when it ends, which Django does not do."""

    def __init__(self) -> None:
        self.connections: list[Any] = []
        # For the main thread, __del__ would be called only after Python has taken Django apart.
        weakref.finalize(self, _close, self.connections)


def _close(opened: list[Any]) -> None:
    for connection in opened:
        with suppress(Error):  # It is another thread's, as at a fork or an exit.
            connection.close()


def around_job(job: CurrentJob) -> AbstractContextManager[None] | AbstractAsyncContextManager[None]:
    if not job._attempt.core.owns_threads:
        return nullcontext()  # The thread is the caller's, and so are its connections.
    if not job._attempt.definition.is_async:
        return fresh_connections()
    on_asyncio = anyio.get_cancelled_exc_class() is asyncio.CancelledError
    return _own_orm_thread() if on_asyncio else nullcontext()


@contextmanager
def fresh_connections() -> Iterator[None]:
    _close_old(probe=True)
    try:
        yield
    finally:
        _close_old(probe=False)
        if not hasattr(_thread, "closer"):
            _thread.closer = _Closer()
        _thread.closer.connections[:] = connections.all(initialized_only=True)
        reset_queries()  # With DEBUG on, Django keeps them.


def _close_old(*, probe: bool) -> None:
    for connection in connections.all(initialized_only=True):
        connection.close_if_unusable_or_obsolete()
        # Without CONN_HEALTH_CHECKS, Django would learn of a dead connection by failing the job.
        if probe and connection.connection is not None and not connection.is_usable():
            connection.close()


@asynccontextmanager
async def _own_orm_thread() -> AsyncIterator[None]:
    """Otherwise all async jobs would queue for one thread, and share its connections."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await sync_to_async(connections.close_all)()
