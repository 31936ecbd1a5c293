"""Jobs that take turns, gather into batches, put each other off, and wait."""

import functools
import itertools
import os
import time
from contextlib import contextmanager, suppress

import liteq
from liteq._store.jobs import Jobs
from tests.campaign import ledger, work

BATCH_SIZE = 20
BIG_TENANT = "big"
CHILDREN = 3
SIGNALS = 2
STORED = {"stored-a": 0.25, "stored-b": 0.6}
SWEPT = "swept"

_numbers = itertools.count()


@work.jobs.task(name="fair", fair=lambda tenant: tenant)
def fair(tenant):
    time.sleep(0.05)
    return work.run_name()


@work.jobs.task(name="turning")
def turning(seconds):
    """Nearly always quick, so it is claimed ahead, and then has to be handed back."""
    if seconds:
        time.sleep(seconds)
    return work.run_name()


@work.jobs.batched(name="batched", size=BATCH_SIZE, max_wait=0.1, retries=1, backoff=0.02)
def batched(is_poison):
    work.note("batch", len(is_poison))
    if is_poison == [True]:
        work.note("poison")
    if any(is_poison):
        raise work.Planned
    return [f"{item}/{claim}" for item, claim in work.claims_of(liteq.current_job()).items()]


def _index(document, version):
    work.note("indexed", document, version)
    time.sleep(0.01)
    return work.run_name()


debounced = work.jobs.task(
    _index, name="debounced", debounce=0.05, unique_key=lambda document: document
)


@contextmanager
def _noting_a_wait():
    try:
        yield
    except Exception:
        raise
    except BaseException:
        work.note("waits")
        raise


@work.jobs.task(name="approval", backoff=0.05)
def approval():
    job = liteq.current_job()
    with _noting_a_wait():
        began = job.step("began", time.time)
        job.sleep("embargo", 0.1)
        work.note("slept", time.time() - began)
        work.note("received", [job.receive("verdict") for _ in range(SIGNALS)])
    return work.run_name()


@work.jobs.task(name="tree", backoff=0.05)
def tree(depth, parent=None, position=None):
    job = liteq.current_job()
    if parent:
        work.note("born", parent, position)
    if depth:
        children = [tree.prepare(depth - 1, job.id, n) for n in range(CHILDREN)]
        with _noting_a_wait():
            results = job.gather("branches", children, return_exceptions=True)
        work.note("gathered", [result if isinstance(result, str) else None for result in results])
    return work.run_name()


for name in STORED:
    work.jobs.task(lambda: work.run_name(), name=name)


def _newcomer_behind_a_backlog(draw):
    backlog = _enqueue(_for_tenant(BIG_TENANT), [[BIG_TENANT]] * 600)
    with suppress(liteq.LiteqError):  # The newcomer should find the backlog under way.
        backlog[0].result(2)
    tenant = f"{_own_name()}-{next(_numbers)}"
    [job] = _enqueue(_for_tenant(tenant), [[tenant]])
    ledger.record("newcomer", job.id)
    return len(backlog) + 1


def note_turns():
    """Have this worker record when a newcomer's turn comes: it may yet hand the job back."""
    finish_and_claim = Jobs.finish_and_claim

    def noting(*args):
        result = finish_and_claim(*args)
        for claim in result.claims:
            if claim.task == fair.name and claim.attempt == 1 and BIG_TENANT not in claim.gate:
                ledger.record("turn", claim.id, round(claim.claimed_at * 1e6))
        return result

    Jobs.finish_and_claim = noting


def _quick_jobs_that_turn_slow(draw):
    seconds = [0] * 300 + [0.1] * (work.CONCURRENCY + 10) + [0] * 100
    return len(_enqueue(turning, [[each] for each in seconds]))


def _items(draw):
    is_poison = [draw.random() < 0.01 for _ in range(draw.randrange(2, 70))]
    return len(_enqueue(batched, [[each] for each in is_poison]))


def _approvals(draw):
    jobs = _enqueue(approval, [[]] * 3)
    for number, job in itertools.product(range(SIGNALS), jobs):
        time.sleep(draw.choice([0, 0, 0, 0.04]))  # Some come early, and some in the wait.
        if job.signal("verdict", number, key=str(number)):
            ledger.record("signalled", job.id, number)
    return len(jobs)


def _tree(draw):
    return len(_enqueue(tree, [[2]]))


def _replace_a_schedule(draw):
    name = draw.choice(list(STORED))
    if draw.random() < 0.1:
        work.jobs.unschedule(name)
    store_schedule(name)
    return 0


def store_schedule(name):
    call = work.jobs.ref(name).prepare()
    work.jobs.schedule(name, call, every=STORED[name], overlap="allow", catch_up="all")


def sweep():
    """End what killed producers left open. A signal's key drops it if the producer's was stored."""
    for name in STORED:
        work.jobs.unschedule(name)
    for state in ("ready", "running", "waiting"):
        for info in work.jobs.admin.jobs(task=approval.name, state=state, limit=10_000):
            for number in range(SIGNALS):
                work.jobs.job(info.id).signal("verdict", SWEPT, key=str(number))


@functools.cache
def _own_name():
    """Of this producer. A pid would come round again."""
    return os.urandom(6).hex()


def _for_tenant(tenant):
    return fair.using(metadata={"key": tenant})


def _enqueue(task, calls):
    jobs = work.jobs.enqueue_many(task.prepare(*args) for args in calls)
    for at in range(0, len(jobs), 300):
        ledger.record("ack", [job.id for job in jobs[at : at + 300]], task.name)
    return jobs


def _edit(draw):
    """A document has one producer, so its versions are stored in order."""
    document, made = f"{_own_name()}-{draw.randrange(2)}", 0
    for _ in range(4):
        version = next(_numbers)
        job = debounced.using(metadata={"key": document}).enqueue(document, version)
        if not job.duplicate:
            ledger.record("ack", [job.id], debounced.name)
            made += 1
        ledger.record("edited", job.id, document, version)
        time.sleep(draw.choice([0, 0, 0, 0.06]))
    return made


# Each enqueues something, and returns the number of jobs.
KINDS = [_newcomer_behind_a_backlog, _quick_jobs_that_turn_slow]
KINDS += [_items, _edit, _approvals, _tree, _replace_a_schedule] * 3
