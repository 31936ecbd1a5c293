"""Letting a command open a shared file by its plain path."""

from contextlib import closing, suppress

from liteq._errors import LiteqError
from liteq._model.settings import StoreSettings
from liteq._store.sqlite import location
from liteq._store.sqlite.database import SqliteDatabase
from liteq._store.sqlite.setup import SharedWithSqlite3


def with_known_driver(dsn: str) -> str:
    """`dsn`, with `driver=sqlite3` added if it is that of a file which needs it.

    It looks with apsw, so call it before the process has imported an application.
    """
    with suppress(LiteqError):  # No file, or a fault that the command itself will report.
        where = location.parse(dsn)
        if where.driver is None:
            look = location.url(where.path, f"{where.query}&lock_timeout=0.1")
            try:
                with closing(SqliteDatabase(StoreSettings(look, migrate=False))) as database:
                    database.meta()
            except SharedWithSqlite3:
                return location.url(where.path, f"{where.query}&driver=sqlite3".lstrip("&"))
    return dsn
