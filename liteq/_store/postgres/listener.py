"""A worker's own session: it listens for wakeups, and holds the lock that shows it alive."""

import logging
import math
import selectors
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

import psycopg

from liteq._errors import StoreError
from liteq._model.stored import EVERY_WAKEUP, NO_WAKEUP, Wakeup
from liteq._store.contact import Contact
from liteq._store.postgres.connection import Connection
from liteq._store.postgres.dialect import CLOCK, PostgresTx
from liteq._store.postgres.outage import Outage, has_hung_up
from liteq._store.postgres.pool import Pool
from liteq._store.sql.tx import column
from liteq._store.wakeups import FollowUpLooks

log = logging.getLogger("liteq")

WINDOW = 0.005

# The keys of all advisory locks that sessions hold on one bigint, as `lock_key` makes them.
HELD_LOCKS = """SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 1 AND granted"""

# A standby that was promoted had started long before.
SERVING_SINCE = """date_part('epoch',
    greatest(pg_postmaster_start_time(), pg_last_xact_replay_timestamp()))"""

# When the server starts or fails over, every lock is free, and a live worker may take as long as
# its timeouts to notice, or be cut off. This finds those that have not reported since then, who are
# judged by their silence alone. Losing our own session excuses the others too, for a while.
_EXCUSED = f"""SELECT id FROM liteq_workers, (SELECT {CLOCK} - ? AS upset) AS times
WHERE heartbeat_at - ? <= greatest({SERVING_SINCE}, upset)"""

_RECONNECTING = 5.0
_POLL_EVERY = 0.1
_PING_EVERY = 5.0
_PING_TIMEOUT = 3.0


def lock_key(worker_id: str) -> int:
    return int(worker_id, 16)


def without_lock(
    tx: PostgresTx, worker_ids: Sequence[str], lost_ago: float | None
) -> tuple[set[str], set[str]]:
    """The workers whose lock is free, and those for whom that proves nothing yet."""
    held = set(column(tx.run(HELD_LOCKS)))
    free = {worker_id for worker_id in worker_ids if lock_key(worker_id) not in held}
    return free, set(column(tx.run(_EXCUSED, lost_ago, tx.offset))) if free else set()


def _say_if_locked(tx: PostgresTx, worker_id: str, locked: bool) -> None:
    update = f"UPDATE liteq_workers SET locked = ?, heartbeat_at = {CLOCK} + ? WHERE id = ?"
    tx.run(update, locked, tx.offset, worker_id)


class SessionListener:
    """Owns the session that listens and holds a worker's lock. Behind a pooler it only polls.

    `run` calls a function of a transaction, on one of the pool's connections.
    """

    def __init__(
        self,
        pool: Pool,
        run: Callable[..., Any],
        contact: Contact,
        channel: str | None,
        worker_id: str,
        waker: int,
    ) -> None:
        self.locked = not pool.pooler
        self._pool = pool
        self._run = run
        self._contact = contact
        self._channel = channel
        self._id = worker_id
        self._session: Connection | None = None
        self._former: Connection | None = None
        self._socket = -1
        self._missed = NO_WAKEUP
        self._next_poll = self._next_ping = 0.0
        self._lost_at = -math.inf
        self._row_denies_lock = False
        self._compared_with = pool.connections_made
        self._outage = Outage(contact)
        self._follow_ups = FollowUpLooks(WINDOW)
        if self.locked:
            self._open()
        self._waker = waker
        self._selector = self._watch()
        contact.has_hung_up = lambda: has_hung_up(self._socket)

    def wait(self, timeout: float) -> Wakeup:
        listening = self._channel is not None and self._session is not None
        if self._missed:
            timeout = 0
        elif not listening:
            timeout = min(timeout, self._next_poll - monotonic())
        for key, _ in self._selector.select(self._follow_ups.shorten(timeout)):
            if key.fd == self._socket:
                self._receive_or_lose()
                if self._session is None:
                    self.reconnect()
        heard, self._missed = self._missed, NO_WAKEUP
        if not listening and monotonic() >= self._next_poll:
            self._next_poll = monotonic() + _POLL_EVERY
            return heard | Wakeup.WORK
        return self._follow_ups.add_to(heard)

    def reconnect(self) -> bool:
        try:
            if self._session is None and self.locked:
                self._deny_lock()
                self._open()
                self._rewatch()
                # Listen first and look second, so nothing falls between.
                self._missed = EVERY_WAKEUP
            elif self._session and monotonic() >= self._next_ping:
                self._next_ping = monotonic() + _PING_EVERY
                self._session.execute("SELECT 1")
        except psycopg.Error as error:
            if self._session is None:
                self._outage.note_failure_to_connect(error)
            self._lose(error)
        if self._session and self._row_denies_lock:
            with suppress(StoreError):
                self._run(_say_if_locked, self._id, True)
                self._row_denies_lock = False
        return self._session is not None or not self.locked

    def _deny_lock(self) -> None:
        """Tell peers to judge us by heartbeats, since reconnecting may outlast their grace."""
        self._row_denies_lock = True
        with suppress(StoreError):
            self._run(_say_if_locked, self._id, False)
            self._contact.unlocked_since = math.inf

    def unlocked(self, worker_ids: Sequence[str]) -> set[str]:
        # A new connection may lead to a new primary, and a demoted one keeps its listeners.
        made = self._pool.connections_made
        if not worker_ids and (made == self._compared_with or not self.locked):
            return set()
        ago = monotonic() - self._lost_at
        lost_ago = ago if ago < self._pool.timeout + _RECONNECTING else None
        free, excused = self._run(without_lock, [self._id, *worker_ids], lost_ago)
        self._compared_with = made
        if self._session and self._id in free:
            self._receive_or_lose()  # The server may have said why.
            self._lose("the server no longer has its session")
            self.reconnect()
            return set()
        return set(free - excused - {self._id})

    def close(self, *, registered: bool = False) -> None:
        self._socket = -1
        self._selector.close()
        for session in filter(None, (self._session, self._former)):
            session.close()

    def _open(self) -> None:
        session = self._pool.connect()
        try:
            session.timeout = _PING_TIMEOUT
            session.add_notify_handler(lambda notice: self._hear(notice.payload))
            # Shared, because the server may still keep our earlier session and its lock.
            session.execute("SELECT pg_advisory_lock_shared(%s::bigint)", [lock_key(self._id)])
            if self._channel:
                session.execute(f"LISTEN {self._channel}".encode())
            self._outage.watch(session)
        except BaseException:
            session.close()
            raise
        if self._former:
            self._former.close()
        self._former, self._session, self._socket = None, session, session.fileno()
        self._contact.unlocked_since = math.inf
        self._next_ping = monotonic() + _PING_EVERY

    def _receive_or_lose(self) -> None:
        assert self._session is not None
        try:
            self._session.pgconn.consume_input()
            while notice := self._session.pgconn.notifies():
                self._hear(notice.extra.decode(errors="replace"))
        except psycopg.Error as error:
            self._lose(error)

    def _hear(self, payload: str) -> None:
        known = payload.isascii() and payload.isdigit() and len(payload) < 3
        self._missed |= Wakeup(int(payload) & EVERY_WAKEUP) if known else Wakeup.WORK

    def _lose(self, error: object) -> None:
        if self._session:
            log.warning("Lost the listening connection: %s", " ".join(str(error).split()))
            self._lost_at = monotonic()
            # A session that has only stalled still holds our lock, so it stays until replaced.
            if self._session.closed or not isinstance(error, psycopg.Error):
                self._outage.note_hang_up(error)
            self._former, self._session, self._socket = self._session, None, -1
            self._rewatch()

    def _watch(self) -> selectors.BaseSelector:
        selector = selectors.DefaultSelector()
        selector.register(self._waker, selectors.EVENT_READ)
        if self._session:
            selector.register(self._socket, selectors.EVENT_READ)
        return selector

    def _rewatch(self) -> None:
        # libpq may have closed the old socket already, so it cannot just be unregistered.
        self._selector.close()
        self._selector = self._watch()
