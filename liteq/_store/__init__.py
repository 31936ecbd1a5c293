"""The stores. Only this package holds SQL or imports a database driver."""

import re

from liteq._errors import ConfigError
from liteq._model.settings import StoreSettings
from liteq._store.database import Database
from liteq._util.notation import unquoted

_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://")
# The last three are spellings of DATABASE_URL in Django projects.
_POSTGRES = ("postgresql", "postgres", "postgis", "pgsql", "psql")


def open_database(settings: StoreSettings) -> Database:
    """The database that the DSN names. It connects on first use."""
    match = _SCHEME.match(unquoted(settings.dsn))
    # SQLAlchemy's URLs name a driver after a plus sign.
    scheme = match[1].lower().partition("+")[0] if match else "sqlite"
    if scheme == "sqlite":
        from liteq._store.sqlite.database import SqliteDatabase

        return SqliteDatabase(settings)
    if scheme not in _POSTGRES:
        raise ConfigError(
            f"liteq has no {scheme}:// store. Give a file path, sqlite:///path or postgresql://…"
        )
    try:
        from liteq._store.postgres.address import with_dsn_options
        from liteq._store.postgres.database import PostgresDatabase
    except ImportError as error:
        raise ConfigError(
            f"A Postgres DSN needs psycopg 3 ({error}). Install the extra: liteq-jobs[postgres]."
        ) from error
    return PostgresDatabase(with_dsn_options(settings))
