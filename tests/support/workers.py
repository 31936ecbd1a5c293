"""Workers for tests, tuned so that only the mechanism under test can make a job run in time."""

import threading

import pytest

import liteq
from tests.support.helpers import wait_for

NO_FALLBACK = ("--poll-interval", "3600", "--stale-after", "3600")
on_each_loop = pytest.mark.parametrize("loop", ["asyncio", "uvloop", "trio"])


def quiet_worker(app, *args, **options):
    return liteq.Worker(app, *args, **{"poll_interval": 3600, "stale_after": 3600, **options})


def burst(app, *args, **options):
    quiet_worker(app, *args, **options).run(burst=True)


def counts(app):
    """The states that have jobs."""
    return {state: count for state, count in app.counts().items() if count}


def reach(job, state):
    """Wait until the job is in this state, and return its info."""
    return wait_for(lambda: (info := job.info()).state == state and info)


def errors(job):
    return [failure.type for failure in job.info().errors]


def worker_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("liteq-")}
