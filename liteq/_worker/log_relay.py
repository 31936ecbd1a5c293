"""Keeping the application's log handlers, which may block, off the worker's own threads."""

import logging
import threading
from contextlib import suppress
from queue import SimpleQueue
from time import monotonic

from liteq._util.loggers import LOGGERS

_WAIT_PER_SECOND = 0.2  # For the handlers. While they keep up, lines stay in order with others'.
_WAIT_AT_THE_END = 5.0
_MOST_PENDING = 10_000  # Behind a handler that hangs. Later records are dropped.

_local = threading.local()


class LogRelay:
    """Owns a thread that runs the log handlers, for the thread that is in the `with` block."""

    def __init__(self) -> None:
        self._records: SimpleQueue[tuple[logging.LogRecord, threading.Event] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="liteq-log", daemon=True)
        self._second_ends_at = self._wait_left = 0.0

    def __enter__(self) -> None:
        with suppress(RuntimeError):  # With no thread to be had, the handlers run here.
            self._thread.start()
            _local.relay = self

    def __exit__(self, *_: object) -> None:
        if vars(_local).pop("relay", None):
            self._records.put(None)
            self._thread.join(_WAIT_AT_THE_END)

    def add(self, record: logging.LogRecord) -> None:
        if self._records.qsize() >= _MOST_PENDING:
            return
        self._records.put((record, handled := threading.Event()))
        if (now := monotonic()) >= self._second_ends_at:
            self._second_ends_at, self._wait_left = now + 1, _WAIT_PER_SECOND
        handled.wait(max(0.0, self._wait_left))
        self._wait_left -= monotonic() - now

    def _work(self) -> None:
        while entry := self._records.get():
            with suppress(BaseException):
                logging.getLogger(entry[0].name).handle(entry[0])
            entry[1].set()
            del entry  # A record's exception keeps a job's frames alive.


def _handle_here(record: logging.LogRecord) -> bool:
    if relay := getattr(_local, "relay", None):
        relay.add(record)
    return not relay


for name in LOGGERS:
    logging.getLogger(name).filters.insert(0, _handle_here)
