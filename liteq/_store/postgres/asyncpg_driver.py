"""A caller's asyncpg connection. This is imported only once there is one."""

import re
from collections.abc import Sequence

import asyncpg  # type: ignore[import-untyped]

from liteq._errors import StoreError
from liteq._store.postgres.drivers import Driver
from liteq._store.postgres.pool import explain
from liteq._store.sql.tx import Row

# The classes of SQLSTATE for which psycopg raises OperationalError.
_OPERATIONAL = ("08", "27", "28", "40", "53", "54", "55", "57", "58", "F0", "HV")

# bool comes first, since it is an int too.
_TYPES = {bool: "boolean", int: "bigint", float: "float8", str: "text", bytes: "bytea"}


class Asyncpg(Driver):
    errors = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
    unique_violation = asyncpg.UniqueViolationError

    def execute(self, statement: bytes, params: Sequence[object]) -> list[Row]:
        raise TypeError("asyncpg has no sync calls.")

    async def aexecute(self, statement: bytes, params: Sequence[object]) -> list[Row]:
        # With no name, it is planned for these values, and stays out of the application's cache.
        prepared = await self.connection.prepare(
            _with_types(statement.decode(), params), name="", record_class=asyncpg.Record
        )
        return [tuple(record) for record in await prepared.fetch(*params)]

    def in_transaction(self) -> bool:
        return bool(self.connection.is_in_transaction())

    def translate(self, error: Exception, store: str) -> StoreError:
        state = getattr(error, "sqlstate", None) or ""
        # A server's `message` leaves out the details that can quote a row.
        reason = getattr(error, "message", None) or str(error) or type(error).__name__
        return explain(
            store,
            reason,
            state,
            getattr(error, "constraint_name", None),
            operational=not state or state.startswith(_OPERATIONAL),
        )


def _with_types(statement: str, params: Sequence[object]) -> str:
    """Give each parameter the type of its value, as psycopg and SQLite do.

    asyncpg would take the type from the statement, which makes `SELECT $1` text and rounds a
    float beside an integer column. It would also apply the application's codec for `$1::jsonb`.
    """

    def cast(found: re.Match[str]) -> str:
        kind = _type_of(params[int(found[1]) - 1])
        return f"{found[0]}::{kind}" if kind else found[0]

    return re.sub(r"\$(\d+)", cast, statement)


def _type_of(value: object) -> str | None:
    """None for NULL and for an empty list, whose types the statement decides."""
    if isinstance(value, list):
        first = next((item for item in value if item is not None), None)
        return (kind := _plain_type_of(first)) and f"{kind}[]"
    kind = _plain_type_of(value)
    # Functions such as substr() take no bigint.
    return "integer" if kind == "bigint" and isinstance(value, int) and abs(value) < 2**31 else kind


def _plain_type_of(value: object) -> str | None:
    return next((name for cls, name in _TYPES.items() if isinstance(value, cls)), None)
