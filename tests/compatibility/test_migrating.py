"""Released workers and producers keep running while today's code migrates their store."""

from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support import released
from tests.support.helpers import wait_for
from tests.support.operating import cli, role
from tests.support.project import Project
from tests.support.sql import sql

APPLICATION = """
    @jobs.task(limit=liteq.Limit(running=2, key=lambda n: n % 3))
    def limited(n):
        liteq.current_job().step("record", record, "ran", n=n, code=liteq.__file__)

    @jobs.task(backoff=0)
    def flaky(n):
        assert liteq.current_job().attempt > 1
        record("ran", n=n, code=liteq.__file__)

    def produce():
        n = 0
        while not is_open("stop"):
            flaky.using(after=limited.enqueue(n)).enqueue(n + 1)
            record("enqueued", count=(n := n + 2))
            time.sleep(0.005)
"""


@pytest.fixture(params=["sqlite", "postgres"])
def version_1(request, tmp_path):
    """A project on a store that the release has made, and the DSN of its tables' owner."""
    with ExitStack() as stack:
        owner = dsn = request.getfixturevalue(
            "sqlite_dsn" if request.param == "sqlite" else "empty_postgres"
        )
        if request.param == "postgres":
            name, dsn = stack.enter_context(role(owner))
        project = stack.enter_context(Project(tmp_path, dsn))
        project.run("-m", "liteq", "migrate", "--dsn", owner, env=released.environment())
        if request.param == "postgres":
            rights = "SELECT, INSERT, UPDATE, DELETE"
            sql(owner, f"GRANT {rights} ON ALL TABLES IN SCHEMA public TO {name}")
        project.write(APPLICATION)
        yield project, owner


def test_a_migration_under_load_loses_and_repeats_nothing(version_1):
    project, owner = version_1
    old = released.environment()
    worker = project.worker(env=old)
    producer = project.spawn("-c", "import myapp; myapp.produce()", env=old)

    def ran(more=0, by=""):
        return [event for event in project.events("ran")[more:] if by in event["code"]]

    wait_for(lambda: len(ran()) > 10)
    cli("migrate", "--dsn", owner)
    before = len(ran())
    wait_for(lambda: len(ran(before, old["PYTHONPATH"])) > 10)
    newer = project.worker()
    wait_for(lambda: any(event["pid"] == newer.pid for event in ran()))
    project.open("stop")
    assert producer.wait(30) == 0
    count = project.events("enqueued")[-1]["count"]
    wait_for(lambda: project.app.counts()["done"] == count)
    assert Counter(event["n"] for event in ran()) == Counter(range(count))
    assert worker.poll() is None
    assert "keep trying" not in worker.log.read_text() + newer.log.read_text()
