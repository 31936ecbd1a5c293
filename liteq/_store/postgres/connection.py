"""One session with the server: bounded in waiting, and never shared across a fork."""

import os
import select
import time
import weakref
from collections.abc import Callable, Generator
from typing import Any

import psycopg
from psycopg.waiting import Ready

from liteq._store.sql.tx import Row

_QUICK = 0.05  # Less than one of psycopg's waits, so what ends sooner has not timed out.


class Connection(psycopg.Connection[Row]):
    """Gives up on a server that has gone silent, which TCP alone would wait on for minutes."""

    timeout: float | None = None
    pooled = False  # Each of its transactions may run in another session.
    raw: psycopg.RawCursor[Row]
    server_pid = 0  # The process that serves it, whatever a proxy has said.
    # Asked after a silence of `timeout`: is that process still at work on the statement?
    is_working: Callable[[int], bool] | None = None
    idle_since = 0.0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._pid = os.getpid()
        _connections.add(self)

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(gen if self.timeout is None else self._bounded(gen), *args, **kwargs)

    def _bounded(self, gen: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        assert self.timeout is not None
        heard_at = time.monotonic()
        try:
            wanted = next(gen)
            while True:
                ready = yield wanted
                silence = time.monotonic() - heard_at
                # Up to 3.2.10 at least, psycopg's C code reports a wait that timed out as readable.
                if ready and (silence < _QUICK or ready != Ready.R or self._is_readable()):
                    heard_at += silence
                elif silence > self.timeout and self._is_only_slow():
                    heard_at = time.monotonic()
                elif silence > self.timeout:
                    # psycopg's own tidying up would otherwise wait as long again.
                    waited, self.timeout = self.timeout, 0.0
                    raise psycopg.OperationalError(f"no answer for {waited:g} s")
                wanted = gen.send(ready)
        except StopIteration as stop:
            return stop.value

    def _is_only_slow(self) -> bool:
        if not (self.timeout and self.is_working):
            return False
        return self.is_working(self.server_pid) or self._is_readable()  # It may just have ended.

    def answers_within(self, timeout: float) -> bool:
        usual = self.timeout, self.is_working
        self.timeout, self.is_working = timeout, None
        try:
            self.execute("SELECT 1", prepare=False)
        except psycopg.Error:
            return False
        self.timeout, self.is_working = usual
        return True

    def is_read_only(self) -> bool:
        """As of the server's last answer. Before Postgres 14, it does not say."""
        return self.pgconn.parameter_status(b"default_transaction_read_only") == b"on"

    def is_usable(self) -> bool:
        """All that a server sends to an idle connection is word that it is closing it."""
        if self._pid != os.getpid():  # A fork that skipped Python's hooks, as uWSGI's does.
            self.disown()
            return False
        return not self._is_readable()

    def _is_readable(self) -> bool:
        if not hasattr(select, "poll"):
            return bool(select.select([self], [], [], 0)[0])
        poller = select.poll()
        poller.register(self.pgconn.socket, select.POLLIN)
        return bool(poller.poll(0))

    def close(self) -> None:
        if self._pid != os.getpid():
            self.disown()
        else:
            super().close()

    def disown(self) -> None:
        """In a forked child, leave the session to the parent.

        Closing it would end it for the parent too. Keeping its socket would keep a dead worker's
        lock alive. So the socket is swapped for /dev/null, which takes libpq's closing message.
        """
        if self.closed:
            return
        with open(os.devnull, "r+b", buffering=0) as nowhere:
            os.dup2(nowhere.fileno(), self.pgconn.socket, inheritable=False)
        if self.lock.locked():
            _abandoned.append(self)  # A thread was inside libpq, so freeing it is not safe.
        else:
            self.pgconn.finish()


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_abandoned: list[Connection] = []


def _disown_all() -> None:
    for connection in list(_connections):
        connection.disown()
    _connections.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
