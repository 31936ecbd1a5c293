"""The released code and today's share one store, as they do for the length of a deploy.

Workers neither poll nor time out here, so only a wakeup or a freed lock can move a job.
"""

import json
import textwrap
from collections import Counter
from pathlib import Path

import pytest

import liteq
from tests.support import released
from tests.support.helpers import wait_for
from tests.support.sql import sql
from tests.support.workers import NO_FALLBACK, errors, reach

APPLICATION = """
    import dataclasses, datetime, decimal

    CODE = str(pathlib.Path(liteq.__file__).resolve().parents[1])

    @dataclasses.dataclass
    class Order:
        total: decimal.Decimal
        lines: tuple
        day: datetime.date

    ORDER = Order(decimal.Decimal("9.90"), (b"tea", 2), datetime.date(2031, 3, 3))

    @jobs.task
    def echo(order: Order, note: str) -> Order:
        record("echo", code=CODE, whole=order == ORDER, note=note, **liteq.current_job().metadata)
        return order

    @jobs.task
    def follow():
        return [parent.result(0) == ORDER for parent in liteq.current_job().parents]

    @jobs.task(retries=0)
    def fail():
        raise ValueError("declined")

    @jobs.task
    async def hold(gate):
        record("held", code=CODE)
        await await_at(gate)

    @jobs.task(limit=liteq.Limit(running=3, key=lambda account: account))
    def limited(account):
        record("start", code=CODE)
        wait_at("limited")
        record("end")

    @jobs.task(unique=True)
    def once(order: Order, copies=1):
        pass

    def price() -> Order:
        record("priced", code=CODE)
        return ORDER

    @jobs.task
    def checkout():
        order = liteq.current_job().step("price", price)
        record("stepped", code=CODE, whole=order == ORDER)
        wait_at("checkout")
"""

SCHEDULES = """
    def tick():
        job = liteq.current_job()
        record("tick", code=CODE, task=job.task, planned=job.scheduled_at.timestamp())

    for name in ("tick-a", "tick-d"):  # With two workers, each owns one.
        jobs.every(0.1, name=name, overlap="allow", catch_up="all")(tick)
"""


class Version:
    """The processes that run one copy of liteq."""

    def __init__(self, project, folder, env):
        self.project, self.code, self.env = project, str(folder), env

    def worker(self, *flags):
        return self.project.worker(*NO_FALLBACK, *flags, env=self.env)

    def evaluate(self, expression):
        """The value, as JSON, that the expression has in a new process with the application."""
        source = f"from myapp import *\nprint(json.dumps([CODE, {expression}]))"
        output = self.project.run("-c", source, env=self.env)
        code, value = json.loads(output.splitlines()[-1])
        assert code == self.code
        return value

    def enqueue(self, call):
        return self.project.app.job(self.evaluate(f"{call}.id"))


@pytest.fixture
def versions(project):
    project.write(APPLICATION)
    today = Path(liteq.__file__).resolve().parents[1]
    return (
        Version(project, released.folder(), released.environment()),
        Version(project, today, {"PYTHONPATH": str(today)}),
    )


@pytest.fixture(params=["released first", "released second"])
def pair(request, versions):
    return versions if request.param == "released first" else versions[::-1]


def codes(events):
    return [event["code"] for event in events]


def test_one_produces_for_the_other(project, pair):
    producer, consumer = pair
    parent, child, failing = producer.evaluate("""[
        (parent := echo.using(metadata={"by": "Ada"}, delay=0.01).enqueue(ORDER, "n" * 5000)).id,
        follow.using(after=parent, expires=3600).enqueue().id,
        fail.enqueue().id,
    ]""")
    consumer.worker()

    assert project.app.job(child).result(30) == [True]
    reach(project.app.job(failing), "dead")
    [echo] = project.events("echo")
    assert (echo["code"], echo["whole"], echo["by"]) == (consumer.code, True, "Ada")
    assert echo["note"] == "n" * 5000
    read_back = f"[jobs.job({parent}).result(0) == ORDER, jobs.job({failing}).info().error]"
    assert producer.evaluate(read_back) == [True, "ValueError: declined"]


def test_one_wakes_the_other(project, pair):
    producer, consumer = pair
    consumer.worker()
    # A new worker looks by itself for a moment, which could find the first job but not the second.
    for _ in range(2):
        reach(producer.enqueue("echo.enqueue(ORDER, '')"), "done")
    assert codes(project.events("echo")) == [consumer.code] * 2


def test_one_recovers_the_others_killed_job_and_replays_its_step(project, pair):
    victim, survivor = pair
    doomed = victim.worker()
    job = project.enqueue("checkout")
    project.wait_for_events("stepped")
    survivor.worker()
    doomed.kill()
    doomed.wait()
    project.open("checkout")

    assert reach(job, "done").crashes == 1
    assert errors(job) == ["WorkerCrashed"]
    assert codes(project.events("priced")) == [victim.code]
    stepped = [(event["code"], event["whole"]) for event in project.events("stepped")]
    assert stepped == [(victim.code, True), (survivor.code, True)]


def test_one_cancels_the_others_running_job(project, pair):
    canceller, runner = pair
    runner.worker()
    job = project.enqueue("hold", "never")
    assert codes(project.wait_for_events("held")) == [runner.code]
    assert canceller.evaluate(f"jobs.job({job.id}).cancel()")
    reach(job, "cancelled")


def test_a_unique_key_holds_across_both(pair):
    first, second = pair
    enqueue = """[[job.id, job.duplicate] for job in (
        once.enqueue({}), fail.using(unique_key=("long" * 50, 7)).enqueue())]"""
    made = first.evaluate(enqueue.format("ORDER"))
    found = second.evaluate(enqueue.format("copies=1, order=ORDER"))
    assert [duplicate for _, duplicate in made] == [False, False]
    assert found == [[job, True] for job, _ in made]


def test_a_limit_holds_across_both(project, versions):
    # Neither worker has room for all that the limit allows, and together they have room for more.
    for version in versions:
        version.worker("--concurrency", "2")
    for version in versions:
        version.evaluate("[limited.enqueue('acme').id for _ in range(6)]")
    started = project.wait_for_events("start", 3)
    assert set(codes(started)) == {version.code for version in versions}
    assert project.app.counts()["waiting"] == 9
    project.open("limited")

    wait_for(lambda: project.app.counts()["done"] == 12)
    running = most = 0
    for event in project.events():
        running += 1 if event["event"] == "start" else -1
        most = max(most, running)
    assert most == 3


def test_a_tick_fires_once(project, pair):
    project.write(textwrap.dedent(APPLICATION) + textwrap.dedent(SCHEDULES))
    workers = [version.worker() for version in pair]

    def both_have_fired():
        ticks = Counter(codes(project.events("tick")))
        return all(ticks[version.code] >= 5 for version in pair)

    wait_for(both_have_fired)
    [(edition,)] = sql(project.dsn, "SELECT DISTINCT edition FROM liteq_workers")
    assert edition
    for worker in workers:
        worker.terminate()
    assert [worker.wait(30) for worker in workers] == [0, 0]

    for name in ("tick-a", "tick-d"):
        stored = f"SELECT scheduled_at FROM liteq_jobs WHERE task = '{name}' ORDER BY 1"
        planned = [at for (at,) in sql(project.dsn, stored)]
        assert [round((at - planned[0]) / 0.1) for at in planned] == list(range(len(planned)))
    ran = Counter((tick["task"], tick["planned"]) for tick in project.events("tick"))
    assert set(ran.values()) == {1}
