"""A deploy while a job waits."""

from contextlib import closing
from dataclasses import dataclass

import pytest

import liteq
from liteq import current_job
from tests.support.helpers import sqlite_only
from tests.support.workers import burst

pytestmark = sqlite_only


@pytest.fixture
def deploy(app, worker):
    """Runs a job up to a wait with one function, and from there with another."""
    code = []
    flow = app.task(name="flow")(lambda: code[-1](current_job()))

    def deploy(old, new):
        code.append(lambda job: (old(job), job.receive("go")))
        job = flow.enqueue()
        worker.drain()
        code.append(new)
        job.signal("go", "sent")
        worker.drain()
        return job

    return deploy


def test_a_history_that_does_not_fit_makes_the_job_dead_until_it_is_forgotten(
    app, deploy, square, worker
):
    cube = app.task(name="cube")(lambda n: n**3)

    def gather(task, *numbers):
        return lambda job: job.gather("x", [task.prepare(n) for n in numbers])

    def step(job):
        return job.step("x", str, "step")

    for old, new, complaint in [
        (step, gather(square, 1), "'x' was a step, and is now a gather"),
        (gather(square, 1), step, "'x' was a gather, and is now a step"),
        (lambda job: job.sleep("x", 0), gather(square), "'x' was a sleep, and is now a gather"),
        (gather(square, 1), gather(square, 1, 2), "had 1 children, and now has 2"),
        (gather(square), gather(square, 1), "had 0 children, and now has 1"),
        (gather(square, 1, 2), gather(square, 2, 1), "square(1) where it now has square(2)"),
        (gather(square, 2), gather(cube, 2), "square(2) where it now has cube(2)"),
    ]:
        job = deploy(old, new)
        info = job.info()
        assert (info.state, info.attempts) == ("dead", 1)
        assert complaint in info.error
        assert "forget_steps=True" in info.error
        job.retry(forget_steps=True)
        worker.drain()
        assert job.info().state == "done"


def test_steps_and_waits_may_be_added_removed_and_reordered(deploy):
    def old(job):
        job.step("a", str, "old a")
        job.step("gone", str, "gone")
        job.step("b", str, "old b")

    def new(job):
        steps = [job.step(name, str, f"new {name}") for name in ("b", "added", "a")]
        job.sleep("added sleep", 0)
        return [*steps, job.receive("go"), job.step("go", str, "same name")]

    assert deploy(old, new).result(0) == ["old b", "new added", "old a", "sent", "same name"]


def test_a_child_may_be_renamed_and_its_arguments_spelt_otherwise(app, deploy):
    app.task(name="new", aliases=["old"])(lambda n, unit="m": f"{n}{unit}")
    former = liteq.Task(app._core, liteq.App()._core.definition("old"))
    job = deploy(
        lambda job: job.gather("x", [former.prepare(1)]),
        lambda job: job.gather("x", [app.ref("new").prepare(n=1, unit="m")]),
    )
    assert job.result(0) == ["1m"]


@dataclass
class Receipt:
    number: int


def test_older_code_resumes_a_job_whose_children_have_a_newer_name(dsn, app):
    def declare(app, **naming):
        @app.task(**naming)
        def send(number: int) -> Receipt:
            return Receipt(number)

        @app.task(name="flow")
        def flow():
            [receipt] = current_job().gather("x", [send.prepare(7)])
            return [receipt.number, current_job().receive("go")]

        return flow

    job = declare(app, name="old").enqueue()
    with closing(liteq.App(dsn)) as newer:
        declare(newer, name="new", aliases=["old"])
        burst(newer)
    job.signal("go", "sent")
    burst(app)
    assert job.result(0) == [7, "sent"]


@pytest.mark.parametrize("option", [{"unique": True}, {"keep": 0}])
def test_a_childs_task_may_get_an_option_that_a_new_gather_refuses(app, deploy, option):
    child = app.task(name="child", **option)(lambda n: n)
    former = liteq.Task(app._core, liteq.App()._core.definition("child"))
    job = deploy(
        lambda job: job.gather("x", [former.prepare(1)]),
        lambda job: job.gather("x", [child.prepare(1)]),
    )
    assert job.result(0) == [1]


@pytest.mark.parametrize("timeout", [None, 3600])
def test_a_signal_reaches_a_wait_that_was_renamed(app, worker, timeout):
    names = ["old"]
    job = app.task(name="ask")(lambda: current_job().receive(names[-1], timeout=timeout)).enqueue()
    worker.drain()
    job.signal("other")
    worker.drain()
    job.signal("other")
    assert (job.info().state, worker.drain()) == ("waiting", [])
    names.append("new")
    job.signal("new", "yes")
    worker.drain()
    assert job.result(0) == "yes"
