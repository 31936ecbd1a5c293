"""The campaign's application: jobs of every kind, each of which writes its start and end.

These have one feature each, never change, and also run on the released liteq. Newer features are in
`flows`, and jobs that combine features in `mixed`.
"""

import os
import time
from contextlib import contextmanager

import anyio

import liteq
from tests.campaign import ledger, releases

CONCURRENCY = 50
RUNNING_LIMIT = 2
RATE_LIMIT, RATE_WINDOW = 40, 1.0
INTERVALS = {"tick-a": 0.2, "tick-b": 0.35, "tick-c": 1.0}
DEPLOY_QUEUE = "deploy"
# The number of the worker, since pids come round again. A job's child process inherits it.
WORKER = "LITEQ_TEST_CAMPAIGN_WORKER"

jobs = liteq.App()


def claims_of(job):
    """The time of each item's claim, which puts claims in order as their random tokens do not."""
    if not hasattr(job, "_attempt"):  # The released liteq does not have that time.
        return {job.id: round(time.time() * 1e6)}
    items = getattr(job._attempt, "items", [job._attempt])
    return {item.id: round(item.claim.claimed_at * 1e6) for item in items}


def run_name():
    """Unique to one claim of one job. A job returns it, so the store shows whose outcome it has."""
    return f"{liteq.current_job().id}/{ledger.CLAIM.get()}"


def note(event, *facts):
    ledger.record(event, liteq.current_job().id, *facts)


@jobs.around_job
@contextmanager
def witness(job):
    claims, worker = claims_of(job), int(os.environ[WORKER])
    task, planned = releases.without_version(job.task), job.scheduled_at.timestamp()
    facts = task, planned, job.metadata.get("key"), releases.own_number(), job.attempt

    def record(event, *facts):
        for item, claim in reversed(claims.items()):
            ledger.CLAIM.set(claim)
            ledger.record(event, item, worker, *facts)

    record("start", *facts)
    how = "raised"
    try:
        yield
        how = "returned"
    except (Planned, liteq.Snooze):
        how = "planned"
        raise
    except liteq.StoreError:
        how = "store failed"
        raise
    finally:
        record("end", how)


@jobs.on_dead
def announce(job):
    ledger.record("announced", job.id)


class Planned(Exception):
    pass


@jobs.task(name="quick")
def quick():
    return run_name()


@jobs.task(name="quick-async", queue="other")
async def quick_async():
    await anyio.lowlevel.checkpoint()
    return run_name()


@jobs.task(name="bulky")
def bulky(text, length):
    assert len(text) == length
    return run_name()


@jobs.task(name="slow")
def slow(seconds):
    time.sleep(seconds)
    return run_name()


@jobs.task(name="slow-async")
async def slow_async(seconds):
    await anyio.sleep(seconds)
    return run_name()


@jobs.task(name="flaky", backoff=0.05)
def flaky(failures):
    if liteq.current_job().attempt <= failures:
        raise Planned
    return run_name()


@jobs.task(name="doomed", retries=1, backoff=0)
def doomed():
    raise Planned


@jobs.task(name="snoozer")
def snoozer(until):
    if time.time() < until:
        raise liteq.Snooze(0.1)
    return run_name()


@jobs.task(name="limited", limit=liteq.Limit(running=RUNNING_LIMIT, key=lambda key: key))
def limited(key):
    time.sleep(0.003)
    return run_name()


@jobs.task(name="rated", limit=liteq.Limit(rate=f"{RATE_LIMIT}/s"))
def rated():
    return run_name()


@jobs.task(name="child")
def child():
    job = liteq.current_job()
    ledger.record("parents", job.id, [parent.id for parent in job.parents])
    for parent in job.parents:
        assert parent.result(0).startswith(f"{parent.id}/")
    return run_name()


@jobs.task(name="stepper", backoff=0.05)
def stepper():
    job = liteq.current_job()
    job.step("first", note, "step")
    note("stepped")
    time.sleep(0.005)
    if job.attempt == 1:
        raise Planned
    return run_name()


@jobs.task(name="forker")
def forker():
    fork_and_enqueue()
    return run_name()


@jobs.task(name="hostage", priority=100)
def hostage(gate, obeys=False):
    """Its first run tells the conductor where it is, and lasts until the conductor says so."""
    pid = ledger.folder() / f"{gate}.pid"
    if not pid.exists():
        pid.with_suffix(".new").write_text(str(os.getpid()))
        pid.with_suffix(".new").rename(pid)
        while not (ledger.folder() / f"{gate}.open").exists():
            if obeys and liteq.current_job().cancelled:
                break
            time.sleep(0.01)
    return run_name()


def fork_and_enqueue():
    if pid := os.fork():
        os.waitpid(pid, 0)
        return
    try:
        ledger.record("ack", [quick.enqueue().id], "quick")
    finally:
        os._exit(0)


for name, interval in INTERVALS.items():
    jobs.every(interval, name=name, overlap="allow", catch_up="all")(lambda: run_name())
