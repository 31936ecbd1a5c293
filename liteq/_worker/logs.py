"""What the worker command prints, beside the application's own log handlers."""

import logging
import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache

from liteq._util.text import printable

_WRITE_EVERY = 0.01


class CommandHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """The worker command's output: each line that no handler of the application's prints.

    A write hands the interpreter to another thread, which costs more than a quick job does. So the
    lines of jobs that succeed in quick succession are written together.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter())  # Or `basicConfig` would give it one.
        self._unwritten: deque[str] = deque()
        self._is_due = False  # A timer is about to write them.
        self._written_at = 0.0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_to_the_parent)

    def _leave_to_the_parent(self) -> None:
        self._unwritten.clear()
        self._is_due = False

    def handle(self, record: logging.LogRecord) -> bool:
        """Skip the handler's lock: under load, job threads would keep queueing for it."""
        if passes := self.filter(record):
            self.emit(record)
        return passes

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._unwritten.append(f"{self.format(record)}\n")
            may_wait = record.levelno == logging.INFO and record.name == "liteq.job"
            if not (may_wait and (self._is_due or self._flush_soon())):
                self.flush()
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        assert self.lock
        with self.lock:
            self._is_due = False  # First, so that a line is either taken here or asks again.
            lines = [self._unwritten.popleft() for _ in range(len(self._unwritten))]
            if lines:
                self.stream.write("".join(lines))
            super().flush()
            self._written_at = time.monotonic()

    def _flush_soon(self) -> bool:
        """False if the line is better written now."""
        if time.monotonic() > self._written_at + _WRITE_EVERY:
            return False
        self._is_due = True
        try:
            threading.Timer(_WRITE_EVERY, self._flush_quietly).start()
        except RuntimeError:  # No thread is to be had.
            return False
        return True

    def _flush_quietly(self) -> None:
        with suppress(OSError, ValueError):  # The stream is broken or closed.
            self.flush()

    def filter(self, record: logging.LogRecord) -> bool:
        logger: logging.Logger | None = logging.getLogger(record.name)
        while logger:
            if any(other is not self and _prints(other, record) for other in logger.handlers):
                return False
            logger = logger.parent if logger.propagate else None
        return bool(super().filter(record))

    def format(self, record: logging.LogRecord) -> str:
        when = f"{_local_time(int(record.created))},{int(record.msecs):03}"
        line = f"{when} [{record.process}] {record.levelname} {super().format(record)}"
        # A traceback quotes the job's own text, which may hold terminal escapes.
        return printable(line, keep="\n\t")


@lru_cache(1)
def _local_time(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


def _prints(handler: logging.Handler, record: logging.LogRecord) -> bool:
    """A copy that goes to a file, or to an error tracker, is no reason to print nothing."""
    return (
        isinstance(handler, logging.StreamHandler)
        and handler.stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        and record.levelno >= handler.level
        and bool(handler.filter(record))
    )
