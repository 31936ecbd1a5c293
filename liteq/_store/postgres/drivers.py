"""What differs between the drivers that a caller's connection can belong to."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from liteq._errors import StoreError
from liteq._store.postgres.pool import translate
from liteq._store.sql.tx import Row

T = TypeVar("T")

_CANCEL_TIMEOUT = 5.0


class Driver(ABC):
    """Runs statements on one connection, and leaves none of them prepared in its session."""

    errors: tuple[type[Exception], ...]
    unique_violation: type[Exception]

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    @abstractmethod
    def execute(self, statement: bytes, params: Sequence[object]) -> list[Row]: ...

    @abstractmethod
    async def aexecute(self, statement: bytes, params: Sequence[object]) -> list[Row]: ...

    @abstractmethod
    def in_transaction(self) -> bool:
        """Would a write have to wait for the caller's commit?"""

    @abstractmethod
    def translate(self, error: Any, store: str) -> StoreError: ...


class Psycopg(Driver):
    errors = (psycopg.Error,)
    unique_violation = psycopg.errors.UniqueViolation

    def execute(self, statement: bytes, params: Sequence[object]) -> list[Row]:
        with psycopg.RawCursor(self.connection, row_factory=tuple_row) as cursor:
            with self._answered():
                cursor.execute(statement, params, prepare=False)
            return cursor.fetchall() if cursor.description else []

    async def aexecute(self, statement: bytes, params: Sequence[object]) -> list[Row]:
        async def execute() -> list[Row]:
            async with psycopg.AsyncRawCursor(self.connection, row_factory=tuple_row) as cursor:
                async with self._answered():
                    await cursor.execute(statement, params, prepare=False)
                return await cursor.fetchall() if cursor.description else []

        return await self._cancelled_only_once(execute())

    async def _cancelled_only_once(self, call: Awaitable[T]) -> T:
        """Once cancelled, psycopg stops the query on the server and waits for its end.

        An anyio scope would cancel that wait too, and leave the connection stuck or closed.
        """
        import asyncio

        import anyio

        task = asyncio.ensure_future(call)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.cancel()
            with anyio.move_on_after(_CANCEL_TIMEOUT, shield=True) as wait:
                await asyncio.gather(task, return_exceptions=True)
            if wait.cancelled_caught:  # The server is silent, so the query's fate is unknown.
                await self.connection.close()
            raise

    def _answered(self) -> Any:
        """In pipeline mode, a statement's rows arrive only at the end of a block."""
        connection = self.connection
        return connection.pipeline() if connection.pgconn.pipeline_status else nullcontext()

    def in_transaction(self) -> bool:
        """Without autocommit, psycopg begins a transaction for the next statement."""
        status = self.connection.info.transaction_status
        return not self.connection.autocommit or status != TransactionStatus.IDLE

    def translate(self, error: psycopg.Error, store: str) -> StoreError:
        return translate(error, store)
