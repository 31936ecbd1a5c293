"""Waits under real workers, which are killed."""

import os
import signal
from collections import Counter

from tests.support.helpers import wait_for
from tests.support.workers import NO_FALLBACK, reach

FLOWS = """
def die_once(where):
    mark = HERE / f"{where}.died"
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)

@jobs.task
def part(n):
    record("part", n=n)
    return n * n

@jobs.task
def doomed():
    job = liteq.current_job()
    try:
        squares = job.gather("parts", [part.prepare(n) for n in range(3)])
    finally:
        die_once("after the children were enqueued")
    value = job.receive("go")
    die_once("after the signal was taken")
    return [*squares, value, job.receive("go")]

def flow(job):
    job.progress(1, 3, "begun")
    job.step("once", record, "step")
    job.sleep("nap", 0.05)
    return job.gather("parts", [part.prepare(job.receive("n"))])

@jobs.task(executor="process")
def in_a_child():
    return flow(liteq.current_job())

@jobs.task
def in_a_thread():
    return flow(liteq.current_job())

@jobs.task(executor="process")
async def async_in_a_child():
    job = liteq.current_job()
    job.progress(1, 3, "begun")
    await job.astep("once", record, "step")
    await job.asleep("nap", 0.05)
    return await job.agather("parts", [part.prepare(await job.areceive("n"))])
"""


def test_a_kill_between_a_waits_record_and_its_outcome_loses_and_repeats_nothing(project):
    project.write(FLOWS)
    job = project.enqueue("doomed")
    job.signal("go", "first")
    job.signal("go", "second")
    for _ in range(2):
        worker = project.worker("--concurrency", "1", wait=False)
        assert worker.wait(60) == -signal.SIGKILL
    project.worker()
    assert job.result(60) == [0, 1, 4, "first", "second"]
    assert Counter(event["n"] for event in project.events("part")) == {0: 1, 1: 1, 2: 1}


def test_every_kind_of_job_waits_through_a_kill_and_wakes_without_polling(project):
    project.write(FLOWS)
    jobs = [project.enqueue(task) for task in ("in_a_thread", "in_a_child", "async_in_a_child")]
    worker = project.worker(*NO_FALLBACK, "--concurrency", "1")
    for job in jobs:
        wait_for(lambda job=job: project.app.admin.explain(job)[0].cause == "signal", 60)
    os.killpg(worker.pid, signal.SIGKILL)
    worker.wait()
    project.worker(*NO_FALLBACK, "--concurrency", "1")
    for n, job in enumerate(jobs):
        info = reach(job, "waiting")
        assert (info.crashes, info.progress, info.progress_message) == (0, (1, 3), "begun")
        job.signal("n", n)
        assert job.result(60) == [n * n]
    assert len(project.events("step")) == 3
