"""Limits, unique jobs, cancellation, dependencies and steps, across real worker processes."""

import signal
from collections import Counter
from itertools import accumulate
from pathlib import Path

import pytest

import liteq
from tests.support.helpers import wait_for
from tests.support.manual_worker import states
from tests.support.workers import NO_FALLBACK

TASKS = """
def visit(name, account, number):
    record("visit", name=name, account=account, number=number, change=1)
    time.sleep(0.003)
    record("visit", name=name, account=account, number=number, change=-1)

@jobs.task(limit=liteq.Limit(running=2, key=lambda account: account))
def pair(account, number):
    visit("pair", account, number)

@jobs.task(limit=liteq.Limit(running=1))
def single(number):
    visit("single", "", number)

@jobs.task(limit=liteq.Limit(rate="5/hour"))
async def rated():
    record("rated")

@jobs.task(unique=True)
def once(number):
    record("once", number=number)

@jobs.task
def produce(producer):
    record("producer")
    wait_at("race")
    made = [once.using(queue="later").enqueue(number) for number in range(20)]
    for number in range(10):
        rated.enqueue()
        pair.enqueue(number % 2, number)
    return [(job.id, job.duplicate) for job in made]

@jobs.task(worker=1)
def produce_1():
    return produce(1)

@jobs.task(worker=2)
def produce_2():
    return produce(2)

@jobs.task(worker=3)
def produce_3():
    wait_at("race")
    jobs.enqueue_many(single.prepare(number) for number in range(30))

@jobs.task
async def part():
    return 1

@jobs.task
def total():
    parents = liteq.current_job().parents
    record("total", unfinished=jobs.counts()["ready"] + jobs.counts()["running"] - 1)
    return len(parents), parents[0].result(0) + parents[-1].result(0)

@jobs.task(limit=liteq.Limit(running=1))
def order(number):
    job = liteq.current_job()
    charged_by = job.step("charge", lambda: record("charge", number=number) or os.getpid())
    record("between", number=number)
    wait_at("ship")
    job.step("ship", record, "ship", number=number)
    return charged_by

@jobs.task(limit=liteq.Limit(running=1))
async def stream(number):
    record("stream", number=number)
    try:
        await await_at("stream")
    finally:
        record("unwound")

@jobs.task
def crunch():
    job = liteq.current_job()
    job.progress(3, 10)
    while not job.cancelled:
        time.sleep(0.01)
    job.step("too late", record, "too late")
"""


@pytest.fixture
def project(project):
    project.write(TASKS)
    return project


def start(project, count, *flags):
    workers = [project.worker(*NO_FALLBACK, *flags, wait=False) for _ in range(count)]
    for worker in workers:
        project.wait_for_log(worker, "is in slot")
    return {worker.pid: worker for worker in workers}


def test_limits_and_unique_keys_hold_across_processes(project):
    start(project, 3, "--queues", "default")
    producers = [project.enqueue(f"produce_{slot}") for slot in (1, 2, 3)]
    assert len({event["pid"] for event in project.wait_for_events("producer", 2)}) == 2
    project.open("race")
    by_name = [project.enqueue("pair", account=n % 2, number=n) for n in range(20)]
    first, second, _ = (producer.result(60) for producer in producers)
    for (one, repeated), (other, also_repeated) in zip(first, second, strict=True):
        assert one == other
        assert repeated != also_repeated

    visits = project.wait_for_events("visit", 2 * (40 + 30), timeout=60)
    for account in (0, 1):
        changes = [v["change"] for v in visits if (v["name"], v["account"]) == ("pair", account)]
        assert max(accumulate(changes)) <= 2
    singles = [(v["number"], v["change"]) for v in visits if v["name"] == "single"]
    assert singles == [(number, change) for number in range(30) for change in (1, -1)]

    at_rest = {"waiting": 15, "ready": 20, "running": 0, "done": 78, "dead": 0, "cancelled": 0}
    wait_for(lambda: project.app.counts() == at_rest)
    assert len(project.events("rated")) == 5
    assert {job.info().attempts for job in by_name} == {1}


def test_a_fan_in_of_ten_thousand_runs_its_child_once(project):
    start(project, 2, "--concurrency", 200)
    app, part = project.app, project.app.ref("myapp.part")
    last = part.using(delay=3600).enqueue()
    parents = [*app.enqueue_many(part.prepare() for _ in range(9999)), last]
    child = app.ref("myapp.total").using(after=parents).enqueue()
    wait_for(lambda: app.counts()["done"] == 9999, timeout=90)
    assert states(child) == ["waiting"]
    last.retry()
    assert child.result(60) == (10_000, 2)
    assert [event["unfinished"] for event in project.events("total")] == [0]


def test_a_job_killed_between_steps_frees_its_place_and_repeats_no_step(project):
    workers = start(project, 2)
    first = project.enqueue("order", 1)
    [between] = project.wait_for_events("between")
    second = project.enqueue("order", 2)
    workers[between["pid"]].kill()
    assert [event["number"] for event in project.wait_for_events("between", 2)] == [1, 1]
    project.open("ship")
    assert first.result(30) == between["pid"] != second.result(30)
    steps = Counter((event["event"], event["number"]) for event in project.events())
    assert [steps[step, n] for step in ("charge", "ship") for n in (1, 2)] == [1, 1, 1, 1]
    assert first.info().crashes == 1


def test_cancelling_and_stopping_reach_running_jobs_and_free_their_places(project):
    [worker] = start(project, 1, "--drain-timeout", 0).values()
    crunch = project.enqueue("crunch")
    streams = [project.enqueue("stream", number) for number in range(3)]
    project.wait_for_events("stream")
    wait_for(lambda: crunch.info().progress == (3, 10))
    for job in (crunch, streams[0]):
        assert job.cancel()
        with pytest.raises(liteq.JobCancelled, match="on request"):
            job.result(30)
    assert project.events("unwound")
    assert not project.events("too late")

    assert project.wait_for_events("stream", 2)[1]["number"] == 1
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(30) == 0
    assert (project.app.counts()["running"], streams[1].info().attempts) == (0, 0)
    project.open("stream")
    project.run("-m", "liteq", "worker", "myapp:jobs", "--burst")
    assert [event["number"] for event in project.events("stream")] == [0, 1, 1, 2]
    assert states(*streams) == ["cancelled", "done", "done"]


def test_the_example_pipeline(project):
    output = project.run(Path(__file__).parents[2] / "examples" / "pipeline.py")
    assert "waiting for an editor, with children {'done': 2}" in output
    assert "report: 2 hosts, 60000 words, most often 'queue'" in output
    assert output.count("publishing") == 1
    assert "announced on attempt 2" in output
    counts = project.app.counts()
    assert (counts["done"], sum(counts.values())) == (9, 9)
