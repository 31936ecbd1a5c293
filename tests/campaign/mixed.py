"""Jobs that combine features, and whose tasks differ from one release to the next.

Importing this declares the tasks of the process's own release.
"""

import time

import anyio

import liteq
from tests.campaign import ledger, releases, work

RELEASE = releases.numbered(releases.own_number())

_KEYS = 2
_WORK = 0.004


class Doomed(liteq.Abort):
    pass


def _task(kind, **options):
    *aliases, name = RELEASE.names(f"mixed-{kind}")
    if RELEASE.running:
        options["limit"] = liteq.Limit(
            RELEASE.running, key=lambda key: key, name=RELEASE.limit_name
        )
    return work.jobs.task(name=name, aliases=aliases, backoff=0.05, **options)


@_task("thread")
def in_thread(key, plan):
    job = liteq.current_job()
    if plan["step"]:
        job.step("first", work.note, "step")
        work.note("stepped")
    time.sleep(_WORK)
    return _end(job, plan)


@_task("async", queue="other")
async def on_loop(key, plan):
    job = liteq.current_job()
    if plan["step"]:
        await job.astep("first", work.note, "step")
        work.note("stepped")
    await anyio.sleep(_WORK)
    return _end(job, plan)


@_task("process", executor="process")
def in_child_process(key, plan):
    return in_thread(key, plan)


def _end(job, plan):
    if job.parents and not plan["regardless"]:
        ledger.record("parents", job.id, [parent.id for parent in job.parents])
    if time.time() < plan["snooze_until"]:
        raise liteq.Snooze(0.1)
    if job.attempt <= plan["failures"]:
        raise work.Planned
    if plan["doomed"]:
        raise Doomed("as planned")
    return work.run_name()


def enqueue_some(draw, count, in_children):
    """Each feature is drawn by itself, so that they meet in every combination."""

    def sometimes(share, value):
        return value if draw.random() < share else None

    earlier = []
    for _ in range(count):
        # A child process costs as much to start as a thousand other jobs.
        task = sometimes(in_children, in_child_process) or draw.choice([in_thread, on_loop])
        job = _enqueue(
            task,
            draw.randrange(_KEYS),
            step=draw.random() < 0.3,
            failures=draw.choice([0, 0, 1, 2]),
            doomed=draw.random() < 0.05,
            snooze_until=sometimes(0.2, time.time() + 0.3) or 0,
            regardless=draw.random() < 0.5,
            priority=draw.randrange(3),
            delay=sometimes(0.3, draw.uniform(0, 1)),
            expires=sometimes(0.2, draw.uniform(0.05, 2)),
            unique_key=sometimes(0.2, draw.randrange(_KEYS)),
            after=sometimes(0.3, draw.sample(earlier, min(2, len(earlier)))),
        )
        earlier.append(job)
        if draw.random() < 0.1:
            _cancel(draw.choice(earlier))


def enqueue_for_a_deploy():
    """A backlog and a unique key, which wait until the conductor has finished its deploy.

    Their limit's key is theirs alone, since other jobs that came and went could move them along.
    """
    for task in (in_thread, on_loop):
        for unique_key in ("deploy", *[None] * 5):
            job = _enqueue(task, _KEYS, queue=work.DEPLOY_QUEUE, delay=3600, unique_key=unique_key)
            ledger.record("brought forward", job.id)


def _enqueue(task, key, *, step=False, failures=0, doomed=False, snooze_until=0, **options):
    plan = {"step": step, "failures": failures, "doomed": doomed, "snooze_until": snooze_until}
    plan["regardless"] = options.get("regardless")
    job = task.using(metadata={"key": key}, **options).enqueue(key, plan)
    if job.duplicate:
        ledger.record("joined", job.id)
        return job
    ledger.record("ack", [job.id], releases.without_version(task.name))
    if options.get("unique_key") is not None:
        ledger.record("unique", job.id, options["unique_key"], releases.own_number())
    return job


def _cancel(job):
    ledger.record("cancelling", job.id)
    if job.cancel():
        ledger.record("cancelled", job.id)
