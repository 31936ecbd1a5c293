"""Diagnosis of a Postgres store. Backups are left to the server's own tools."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import psycopg

from liteq._errors import ConfigError
from liteq._store.diagnostics import Check
from liteq._store.postgres import listener
from liteq._store.postgres.connection import Connection
from liteq._store.postgres.dialect import PostgresTx
from liteq._store.sql.tx import Row, column

T = TypeVar("T")

_OLD_SNAPSHOT = 300.0
_WAKEUP_TIMEOUT = 3.0

_OLDEST_SNAPSHOT = """SELECT pid, date_part('epoch', clock_timestamp() - xact_start)
FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'
    AND xact_start IS NOT NULL AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)
ORDER BY xact_start LIMIT 1"""

# Another role's session shows that it holds a snapshot, but not since when.
_HIDDEN_SNAPSHOTS = """SELECT DISTINCT usename FROM pg_stat_activity
WHERE datname = current_database() AND usename IS NOT NULL AND backend_type IS NULL
    AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL) ORDER BY 1"""

_FORBIDDEN = """SELECT privilege FROM unnest(ARRAY['INSERT', 'UPDATE', 'DELETE']) AS privilege
WHERE NOT has_table_privilege('liteq_jobs', privilege)"""


def scan(tx: PostgresTx, fn: Callable[[PostgresTx], T]) -> T:
    """Let `fn` read a table in the order of its pages, which our sessions otherwise forbid.

    Until a vacuum, an index scan visits the table for each row, and so each page many times.
    """
    tx.run_script(
        """SET LOCAL enable_seqscan = on; SET LOCAL enable_bitmapscan = on;
        SET LOCAL plan_cache_mode = force_custom_plan"""
    )
    return fn(tx)


class PostgresDiagnostics:
    """What `liteq doctor` asks of a Postgres server.

    `listen` makes a session of its own. It gives None where workers poll.
    """

    def __init__(self, run: Callable[..., list[Row]], listen: Callable[[], Connection | None]):
        self._run = run
        self._listen = listen

    def unlocked(self, worker_ids: Sequence[str]) -> set[str]:
        held = set(column(self._run(listener.HELD_LOCKS))) if worker_ids else set()
        return {worker for worker in worker_ids if listener.lock_key(worker) not in held}

    def compact(self, max_pause: float) -> tuple[int, int]:
        raise ConfigError(
            "liteq compacts only SQLite files. On Postgres, autovacuum makes the space of deleted "
            "jobs usable again, and pg_repack gives it back to the disk."
        )

    def backup(self, path: str, *, overwrite: bool) -> None:
        raise ConfigError(
            "liteq backs up only SQLite files. For Postgres, use pg_dump: "
            "`pg_dump --format=custom --file=jobs.dump DSN`."
        )

    def check_setting(self) -> list[Check]:
        major, minor = divmod(psycopg.pq.version(), 10000)
        return [Check("driver", "ok", f"psycopg {psycopg.__version__} with libpq {major}.{minor}")]

    def check_store(self, worker_ids: Sequence[str]) -> list[Check]:
        return [self._server(), self._vacuum(), self._wakeups()]

    def _setting(self, name: str) -> str:
        value: str = self._run("SELECT current_setting(?)", name)[0][0]
        return value

    def _server(self) -> Check:
        name, detail = "server", f"Postgres {self._setting('server_version').split()[0]}"
        if self._setting("transaction_read_only") == "on":
            return Check(name, "fail", f"{detail}, read-only", "Point the DSN at the primary.")
        if missing := ", ".join(column(self._run(_FORBIDDEN))):
            remedy = f"Grant it {missing} on the liteq tables."
            return Check(name, "fail", f"{detail}; this role cannot change jobs", remedy)
        if off := [s for s in ("fsync", "synchronous_commit") if self._setting(s) == "off"]:
            remedy = "Turn that on, or a crash of the server can lose committed jobs."
            return Check(name, "warn", f"{detail}, with {' and '.join(off)} off", remedy)
        return Check(name, "ok", detail)

    def _vacuum(self) -> Check:
        name = "vacuum"
        if self._setting("autovacuum") == "off":
            return Check(name, "warn", "autovacuum is off", "Turn it on, or claims will slow down.")
        for pid, age in self._run(_OLDEST_SNAPSHOT):
            if age > _OLD_SNAPSHOT:
                detail = f"a transaction that has been open for {age:.0f} s holds it up"
                return Check(name, "warn", detail, f"End the transaction of server process {pid}.")
        if roles := ", ".join(column(self._run(_HIDDEN_SNAPSHOTS))):
            detail = f"a transaction of {roles} is open, and this role may not see for how long"
            return Check(name, "warn", detail, "Grant this role pg_read_all_stats, and look again.")
        return Check(name, "ok", "autovacuum is on, and no old transaction is open")

    def _wakeups(self) -> Check:
        name = "wakeups"
        channel = f"liteq_probe_{os.urandom(6).hex()}"
        remedy = "Behind a pooler in transaction mode, give the App pooler=True."
        try:
            if (session := self._listen()) is None:
                return Check(name, "ok", "by polling")
            with session:
                session.execute(f"LISTEN {channel}".encode())
                self._run("SELECT pg_notify(?, '')", channel)
                heard = list(session.notifies(timeout=_WAKEUP_TIMEOUT, stop_after=1))
        except psycopg.Error as error:
            return Check(name, "warn", f"LISTEN failed: {' '.join(str(error).split())}", remedy)
        if not heard:
            return Check(name, "warn", "a test notification was lost", remedy)
        return Check(name, "ok", "a test notification arrived")
