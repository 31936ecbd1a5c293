"""A bounded number of connections, with a bounded wait for one.

psycopg_pool is not used. It connects from background threads with a growing delay, so a caller
gets a bare timeout in place of the cause, and workers would come back slowly after a restart.
"""

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing
from time import monotonic
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from liteq._errors import ConfigError, SchemaError, StoreError, StoreUnavailable
from liteq._model.settings import Pooler
from liteq._store import callers
from liteq._store.postgres.address import Address
from liteq._store.postgres.connection import Connection
from liteq._store.postgres.dialect import Bigints, BigintsDumper

# Every statement of ours is meant to follow an index. A queue's statistics are stale most of the
# time, and a plan that was made for an empty table would be kept for a full one.
PLANNER = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
}

# The constraint that keeps rows out of the target of a move until the move is whole.
FENCE = "liteq_move_is_unfinished"

_BRIEF_WAIT_MS = 100
_ANSWER_MARGIN = 5.0
# A NAT or a firewall may forget an idle connection, and tell neither end. A write that fails on one
# cannot be repeated, since it may have been committed, so the connection is tried first.
_TRUSTED_IDLE = 2.0
_PING_TIMEOUT = 1.0

# A commit that waits for a lost standby would wait for ever.
_WORKING = """SELECT 1 FROM pg_stat_activity WHERE pid = %s AND state = 'active'
    AND pid <> pg_backend_pid() AND datname = current_database()
    AND coalesce(wait_event, '') NOT IN ('ClientRead', 'ClientWrite', 'SyncRep')"""


class Pool:
    """Owns this process's connections to one server, and the settings of their sessions."""

    def __init__(self, address: Address, size: int, *, pooler: Pooler, idle_limit: float) -> None:
        self.pooler = pooler is True  # Declared, or else noticed by the first connection.
        self.follows_primary = address.follows_primary
        self.connections_made = 0
        self.timeout = address.tuning.lock_timeout + _ANSWER_MARGIN
        limit = max(1, round(address.tuning.lock_timeout * 1000))
        # The idle timeout frees the row locks of a client that froze inside a transaction.
        idle = round(idle_limit * 1000)
        timeouts = {"lock_timeout": f"{limit}", "idle_in_transaction_session_timeout": f"{idle}"}
        self.settings = PLANNER | timeouts
        # What the pool's sessions wait for a lock unless a transaction says otherwise.
        self.brief_wait = f"{min(limit, _BRIEF_WAIT_MS)}"
        # Asked for each new connection, so that credentials can change.
        self.params: Callable[[], Mapping[str, Any]] = lambda: address.params
        self._address = address
        self._looks_for_pooler = pooler is False
        self._size = size
        self._idle: list[Connection] = []
        self._places = threading.Semaphore(size)
        self._generation = 0
        _pools.add(self)

    def connect(self) -> Connection:
        made = Connection.connect(autocommit=True, prepare_threshold=None, **self.params())
        connection: Connection = callers.untraced(made)
        try:
            self._set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _connect_for_pool(self) -> Connection:
        connection = self.connect()
        connection.is_working = self._is_working
        self.connections_made += 1
        try:
            if not connection.pooled:
                connection.execute(f"SET lock_timeout = {self.brief_wait}".encode(), prepare=False)
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_working(self, server_pid: int) -> bool:
        """From its own connection, a long statement looks just like a lost server."""
        params: dict[str, Any] = {**self.params(), "connect_timeout": "2"}
        try:
            with closing(Connection.connect(autocommit=True, **params)) as other:
                callers.untraced(other).timeout = _PING_TIMEOUT * 2
                return bool(other.execute(_WORKING, [server_pid], prepare=False).fetchall())
        except psycopg.Error:
            return False

    def _set_up(self, connection: Connection) -> None:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise ConfigError(
                f"{self._address.name} has the encoding {encoding}, which cannot hold every job's "
                "text. Use a database that was created with ENCODING 'UTF8'."
            )
        connection.timeout = self.timeout
        connection.raw = psycopg.RawCursor(connection)
        connection.raw.adapters.register_dumper(Bigints, BigintsDumper)
        if not self.pooler:
            [(connection.server_pid,)] = connection.execute("SELECT pg_backend_pid()").fetchall()
            # A pooler makes up the process id that it gives out when a client connects.
            if self._looks_for_pooler and connection.server_pid != connection.info.backend_pid:
                self.pooler = True
        # Settings and prepared statements would stay behind in sessions that a pooler lends to
        # other clients, the application's among them.
        if self.pooler:
            connection.pooled = True
            return
        settings = self.settings | {
            "plan_cache_mode": "force_generic_plan",
            "default_transaction_isolation": "'read committed'",
        }
        script = "; ".join(f"SET {name} = {value}" for name, value in settings.items())
        connection.execute(script.encode())
        connection.prepare_threshold = 1

    def take(self) -> tuple[Connection, int]:
        if not self._places.acquire(timeout=self.timeout):
            raise StoreUnavailable(
                f"All {self._size} connections to {self._address.name} stayed busy. Look for a "
                "slow server or a long transaction, or raise pool_size."
            )
        try:
            while connection := self._pop():
                if not connection.is_usable():
                    connection.close()
                elif self._still_serves(connection):
                    return connection, self._generation
                else:
                    connection.close()
                    self.close()  # The others have been idle for longer, on the same server.
            return self._connect_for_pool(), self._generation
        except BaseException:
            self._places.release()
            raise

    def _still_serves(self, connection: Connection) -> bool:
        is_fresh = monotonic() - connection.idle_since < _TRUSTED_IDLE
        if not (is_fresh or connection.answers_within(_PING_TIMEOUT)):
            return False
        return not (self.follows_primary and connection.is_read_only())

    def give_back(self, connection: Connection, generation: int) -> None:
        connection.idle_since = monotonic()
        if generation == self._generation and (
            connection.pgconn.transaction_status == TransactionStatus.IDLE
        ):
            self._idle.append(connection)
        else:
            connection.close()
        self._places.release()

    def close(self) -> None:
        self._generation += 1
        while connection := self._pop():
            connection.close()

    def _pop(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def forget(self) -> None:
        self._idle = []
        self._places = threading.Semaphore(self._size)


def spoils_the_pool(error: psycopg.Error) -> bool:
    """What broke one connection, or made its server a standby, has likely hit them all."""
    return error.sqlstate in (None, "25006")


def translate(error: psycopg.Error, store: str) -> StoreError:
    # The primary message leaves out the details that can quote a row.
    reason = error.diag.message_primary or " ".join(str(error).split())
    operational = isinstance(error, psycopg.OperationalError)
    state, constraint = error.sqlstate or "", error.diag.constraint_name
    return explain(store, reason, state, constraint, operational=operational)


def explain(
    store: str, reason: str, state: str, constraint: str | None, *, operational: bool
) -> StoreError:
    """liteq's error for any driver's. `operational` is for a fault that may pass by itself."""
    reason = reason.rstrip(".")
    if constraint == FENCE:
        return unfinished_move(store)
    if state in ("42P01", "3F000"):
        return SchemaError(f"{store}: {reason}. Run `liteq migrate`.")
    if state == "42501":
        return StoreError(
            f"{store}: {reason}. The role needs SELECT, INSERT, UPDATE and DELETE on the liteq "
            "tables. `liteq migrate` and `liteq move` need their owner, with CREATE on the schema."
        )
    if state == "55P03":
        return StoreUnavailable(
            f"{store}: another transaction held a lock for too long. If that transaction is your "
            "own, make the call inside it, with connection=, as in task.using(connection=…)."
        )
    if state == "53100":
        return StoreError(f"{store}: {reason}. Free some disk space on the server.")
    if operational or state in ("25P03", "25006"):
        return StoreUnavailable(f"{store}: {reason}. Check the server and the DSN.")
    return StoreError(f"{store}: {reason}.")


def unfinished_move(store: str) -> StoreUnavailable:
    return StoreUnavailable(
        f"{store} is the target of a move that has not finished. Wait for `liteq move`, or run it "
        "again if it was interrupted."
    )


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _forget_all() -> None:
    for pool in _pools:
        pool.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
