"""Making a fresh connection fit for use: the driver check, WAL mode and the schema."""

from functools import partial
from pathlib import Path

from liteq._errors import ConfigError, StoreError
from liteq._store import schema
from liteq._store.sql.tx import Plan, atomically, follow
from liteq._store.sqlite.drivers import Connection, run
from liteq._store.sqlite.location import Location, url

MIGRATIONS = Path(__file__).parent / "migrations"

# A commit writes whole pages, and a job touches a few of them, so small pages commit faster.
_PAGE_SIZE = 1024
# A checkpoint costs two syncs, and one enqueue waits for them: the longer the WAL, the longer the
# wait. With a sync on every commit anyway, a short WAL that is overwritten beats one that grows.
CHECKPOINT_BYTES = {"normal": 4 * 2**20, "full": 2 * 2**20}


class SharedWithSqlite3(ConfigError):
    """The DSN names no driver, and the file's tables were made with sqlite3."""


def read_meta(connection: Connection) -> dict[str, str]:
    return follow(_read_meta(), partial(run, connection))


def prepare(connection: Connection, location: Location, *, may_migrate: bool) -> list[int]:
    """Returns the schema versions that were applied."""
    execute = partial(run, connection)
    # One snapshot, or another process's new liteq tables could pass for an application's.
    version = follow(atomically(_inspect(location, may_migrate), "BEGIN"), execute)
    run(connection, f"PRAGMA page_size = {_PAGE_SIZE}")
    [(mode,)] = run(connection, "PRAGMA journal_mode = WAL")
    if mode != "wal":
        raise StoreError(f"{location.path} cannot use WAL mode. Move it to a local disk.")
    if version >= schema.VERSION:
        return []
    return follow(atomically(upgrade(location, may_migrate), "BEGIN IMMEDIATE"), execute)


def upgrade(location: Location, may_migrate: bool) -> Plan[list[int]]:
    """Bring the schema up to date, in a transaction that holds the write lock."""
    version = yield from _inspect(location, may_migrate)
    if version < schema.VERSION:
        for statement in migration_sql(location, version):
            yield statement, ()
    return list(range(version + 1, schema.VERSION + 1))


def tune(connection: Connection, durability: str) -> None:
    [(page_size,)] = run(connection, "PRAGMA page_size")
    checkpoint = CHECKPOINT_BYTES[durability]
    for pragma in (
        f"synchronous = {durability}",
        f"fullfsync = {int(durability == 'full')}",  # On macOS a plain fsync stops at the cache.
        # A checkpoint overwrites pages, so a sync that is not real can corrupt the file.
        "checkpoint_fullfsync = 1",
        f"wal_autocheckpoint = {checkpoint // page_size}",
        f"journal_size_limit = {2 * checkpoint}",
        "temp_store = memory",
        "cache_size = -512",  # KiB. Small batches drain a tenth faster than with the usual 2,000.
    ):
        run(connection, f"PRAGMA {pragma}")


def _read_meta() -> Plan[dict[str, str]]:
    if not (yield "SELECT 1 FROM sqlite_master WHERE name = 'liteq_meta'", ()):
        return {}
    # As bytes, since a caller's connection may have its own way with text.
    rows = yield "SELECT BYTES(name), BYTES(value) FROM liteq_meta", ()
    return {name.decode(): value.decode(errors="replace") for name, value in rows}


def _inspect(location: Location, may_migrate: bool) -> Plan[int]:
    """The schema's version, if this DSN and this code may use the file."""
    meta = yield from _read_meta()
    if location.driver is None:
        yield from _check_sharing(location, meta)
    if not may_migrate:
        schema.require_current(meta, location.path)
    return schema.version_of(meta, location.path)


def _check_sharing(location: Location, meta: dict[str, str]) -> Plan[None]:
    remedy = f"Use the DSN {url(location.path, 'driver=sqlite3')}"
    if meta.get("driver") == "sqlite3":
        raise SharedWithSqlite3(
            f"{location.path} is shared with an application that uses Python's sqlite3, and "
            f"mixing that with apsw in one process loses commits. {remedy}."
        )
    # Only when the schema is made: tools such as Litestream add tables of their own later.
    foreign = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    if not meta and (tables := (yield foreign, ())):
        raise ConfigError(
            f"{location.path} already holds other tables, such as {tables[0][0]!r}, and two SQLite "
            f"drivers in one process lose commits. {remedy} if the application uses sqlite3 "
            "(Django and SQLAlchemy do), ?driver=apsw if it uses apsw, or another file."
        )


def migration_sql(location: Location, since: int) -> list[str]:
    statements = schema.statements(MIGRATIONS, since)
    if since == 0:
        driver = location.driver or "apsw"
        statements.append(f"INSERT INTO liteq_meta (name, value) VALUES ('driver', '{driver}')")
    return statements
