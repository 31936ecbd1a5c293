"""Telling a server that is down for everyone from one that only this worker cannot reach.

To its peers, a worker whose session has closed looks just like one that was killed. It may count on
keeping its jobs only if something shows that the peers have no server either.
"""

import math
import select
import socket
from time import monotonic

import psycopg
from psycopg.errors import ConnectionTimeout

from liteq._store.contact import Contact
from liteq._store.postgres.connection import Connection

_SHUTDOWN, _CRASH = "57P01", "57P02"


class Outage:
    """Owns what is known of how a worker's own session ended, and tells `contact` what follows."""

    def __init__(self, contact: Contact) -> None:
        self._contact = contact
        self._was_announced = self._was_direct = False

    def watch(self, session: Connection) -> None:
        [(port,)] = session.execute("SELECT inet_client_port()").fetchall()
        self._was_announced, self._was_direct = False, port == _own_port(session)
        # libpq passes on as a notice an error that comes while no statement is running.
        session.add_notice_handler(lambda notice: self._hear(notice.sqlstate))

    def note_hang_up(self, error: object) -> None:
        self._hear(getattr(error, "sqlstate", None))
        self._contact.unlocked_since = monotonic()

    def note_failure_to_connect(self, error: psycopg.Error) -> None:
        # Such an error has no SQLSTATE.
        text = str(error)
        if isinstance(error, ConnectionTimeout) and "read-only" not in text:
            return
        is_restarting = "the database system is" in text
        if "FATAL" in text and not is_restarting:
            return  # It is up, and turns us away.
        if self._was_announced or is_restarting:
            self._contact.unlocked_since = math.inf
            self._contact.silent_since = monotonic()
        elif self._was_direct and ("refused" in text or "No such file" in text):
            # The server was killed. Or a firewall answers for it, and it still has our session.
            self._contact.unlocked_since = math.inf

    def _hear(self, sqlstate: str | None) -> None:
        self._was_announced = self._was_announced or sqlstate in (_SHUTDOWN, _CRASH)


def has_hung_up(descriptor: int) -> bool:
    """It reads nothing, so any thread may ask. Only Linux can tell."""
    if descriptor < 0 or not hasattr(select, "POLLRDHUP"):
        return False
    poller = select.poll()
    poller.register(descriptor, select.POLLRDHUP)
    return bool(poller.poll(0))


def _own_port(session: Connection) -> int | None:
    """None on a UNIX socket. A proxy reaches the server from another port."""
    borrowed = socket.socket(fileno=session.fileno())
    try:
        address = borrowed.getsockname()
    finally:
        borrowed.detach()
    return address[1] if isinstance(address, tuple) else None
