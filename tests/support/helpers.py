import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

sqlite_only = pytest.mark.parametrize("dsn", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize("dsn", ["postgres"], indirect=True)
every_driver = pytest.mark.parametrize("dsn", ["sqlite", "sqlite3", "postgres"], indirect=True)


def wait_for(condition, timeout=30):
    """Return the condition's first true value. The timeout only ends a test that has failed."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def together(*calls):
    """Make the calls at one moment, each on its own thread. Returns their results."""
    barrier = threading.Barrier(len(calls))

    def race(call):
        barrier.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(race, calls))
