"""Ending liteq's own sessions when they hold locks for a client that has stopped.

`idle_in_transaction_session_timeout` counts only between statements. A client that freezes or loses
its network in the middle of a pipeline, or of a long answer, leaves its session active, and the
server keeps its locks for as long as TCP takes to give up: hours, or for ever.
"""

import logging
from time import monotonic

from liteq._store.postgres.dialect import PostgresTx

log = logging.getLogger("liteq.worker")

_LOOK_EVERY = 2.0

# A role may see and end only its own sessions.
_WAITING = r"""FROM pg_stat_activity AS session
WHERE datname = current_database() AND usename = current_user AND state = 'active'
    AND wait_event IN ('ClientRead', 'ClientWrite') AND query ~ '^/\* liteq [\d.]+ s \*/'"""
_FIND = f"""SELECT pid, query_start::text, wait_event, split_part(query, ' ', 3)::float8 {_WAITING}
    AND (backend_xid IS NOT NULL
        OR EXISTS (SELECT FROM pg_locks WHERE pid = session.pid AND locktype = 'advisory'))"""
_END = f"SELECT pg_terminate_backend(pid) {_WAITING} AND pid = ? AND query_start::text = ?"


def mark(idle_limit: float) -> str:
    """What begins each statement on liteq's own connections. A caller's session is never ended."""
    return f"/* liteq {idle_limit:g} s */ "


class StalledSessions:
    """Owns how long each session has been seen waiting for its client in the same statement."""

    def __init__(self) -> None:
        self.look_at = 0.0
        self._since: dict[tuple[int, str], float] = {}

    def look(self, tx: PostgresTx, stale_after: float) -> None:
        now = monotonic()
        self.look_at = now + _LOOK_EVERY
        earlier, self._since = self._since, {}
        for pid, statement, event, limit in tx.run(_FIND):
            since = self._since[pid, statement] = earlier.get((pid, statement), now)
            # A long answer may only be slow on its way. After `stale_after`, its worker is dead.
            end_at = since + (max(limit, stale_after) if event == "ClientWrite" else limit)
            if now <= end_at:
                self.look_at = min(self.look_at, end_at)
            elif tx.run(_END, pid, statement):
                log.warning("Ended Postgres session %d: it held locks for a silent client", pid)
