"""The record, outside the store, of all that the campaign's processes did and suffered.

Everyone writes whole lines to one FIFO, so the file's order is an order in which things happened.
"""

import functools
import os
import subprocess
import time
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import msgspec

FOLDER = "LITEQ_TEST_CAMPAIGN_FOLDER"
CLAIM = ContextVar("claim", default=None)  # Inside a job, the microsecond at which it was claimed.


def folder():
    return Path(os.environ[FOLDER])


@functools.cache
def _fifo():
    return os.open(folder() / "fifo", os.O_WRONLY)


def record(event, *facts):
    line = msgspec.json.encode([event, os.getpid(), time.time(), CLAIM.get(), *facts]) + b"\n"
    assert len(line) <= 4096, "a longer write to a FIFO is not atomic"
    os.write(_fifo(), line)


@contextmanager
def collecting():
    os.mkfifo(folder() / "fifo")
    with (folder() / "ledger").open("wb") as file:
        collector = subprocess.Popen(["cat", folder() / "fifo"], stdout=file)
    descriptor = _fifo()
    try:
        yield
    finally:
        os.close(descriptor)
        collector.wait(30)


def read():
    """Each line is the event, its process, its time, its job's claim, and then its facts."""
    with (folder() / "ledger").open("rb") as file:
        yield from map(msgspec.json.decode, file)
