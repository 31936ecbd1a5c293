"""Real workers of the released code, and of today's, whose applications differ in a limit."""

import pytest

from tests.support import released
from tests.support.helpers import wait_for

TASK = """
    @jobs.task({})
    def send(n):
        record("sent", n=n)
"""
BEFORE = 'name="send", limit=liteq.Limit(running=2)'
CHANGES = {
    "renamed": 'name="deliver", aliases=["send"], limit=liteq.Limit(running=2)',
    "named and raised": 'name="send", limit=liteq.Limit(running=3, name="smtp")',
}


def produce(project, count):
    source = f"from before import *\njobs.enqueue_many(send.prepare(n) for n in range({count}))"
    project.run("-c", source, env=released.environment())


def wait_until_done(project, count):
    wait_for(lambda: project.app.counts()["done"] == count, 60)
    assert sorted(event["n"] for event in project.events("sent")) == list(range(count))


def test_a_backlog_that_the_release_stranded_runs(project):
    project.write(TASK.format(BEFORE), "before")
    project.write(TASK.format(CHANGES["renamed"]))
    produce(project, 20)
    project.run("-m", "liteq", "worker", "myapp:jobs", "--burst", env=released.environment())
    assert project.app.counts()["waiting"] == 18
    project.run("-m", "liteq", "worker", "myapp:jobs", "--burst")
    assert project.app.counts()["done"] == 20


@pytest.mark.parametrize("newest", ["released", "today"])
def test_a_backlog_runs_while_both_versions_do(project, newest):
    project.write(TASK.format(BEFORE), "before")
    project.write(TASK.format(CHANGES["named and raised"]))
    workers = [{"target": "before:jobs", "env": released.environment()}, {}]
    for options in workers[::-1] if newest == "released" else workers:
        project.worker(**options)
    produce(project, 30)
    wait_until_done(project, 30)
