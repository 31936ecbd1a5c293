from dataclasses import dataclass
from decimal import Decimal

import anyio
import pytest

import liteq
from liteq import current_job
from tests.support.helpers import every_driver
from tests.support.manual_worker import ManualWorker

pytestmark = every_driver


@dataclass
class Receipt:
    amount: Decimal


def test_a_retry_gets_the_stored_results_without_the_calls(app):
    calls, seen = [], []

    def charge(amount, name) -> Receipt:
        calls.append(name)
        return Receipt(amount)

    @app.task(retries=1, backoff=0)
    def order():
        job = current_job()
        seen.append(job.step("charge", charge, Decimal("1.10"), name="charge"))
        assert job.step("mail", calls.append, "mail") is None
        assert job.attempt == 3

    job = order.enqueue()
    worker = ManualWorker(app)
    worker.drain()
    assert job.info().state == "dead"
    job.retry()  # An operator's retry keeps the steps too.
    worker.drain()
    assert job.result(0) is None
    assert calls == ["charge", "mail"]
    assert seen == [Receipt(Decimal("1.10"))] * 3

    worker.move_clock(2 * 86400)
    worker.prune()
    assert worker.store.steps.load(job.id) == {}


def test_async_steps_take_async_and_plain_functions(app):
    calls = []

    async def fetch():
        await anyio.sleep(0)
        calls.append("fetch")
        return (1, b"x")

    @app.task(backoff=0)
    async def order():
        job = current_job()
        value = await job.astep("fetch", fetch)
        await job.astep("plain", calls.append, "plain")
        assert job.attempt == 2
        return value

    job = order.enqueue()
    liteq.Worker(app).run(burst=True)
    assert job.result(0) == (1, b"x")
    assert calls == ["fetch", "plain"]


def test_a_step_that_raises_can_be_tried_again_and_keep_0_leaves_no_steps(app):
    answers = []

    @app.task(keep=0)
    def order():
        with pytest.raises(ZeroDivisionError):
            current_job().step("divide", divmod, 1, 0)
        answers.append(current_job().step("divide", divmod, 7, 2))

    job = order.enqueue()
    ManualWorker(app).drain()
    assert answers == [(3, 1)]
    assert app._core.store.steps.load(job.id) == {}


def test_a_misused_step_is_refused_before_it_runs(app):
    calls = []
    app.task(name="order")(lambda: None).enqueue()
    [job] = ManualWorker(app).take()
    job = liteq.CurrentJob(job)
    job.step("once", calls.append, 1)
    for name, fn, complaint in [
        ("once", calls.append, "two steps named 'once'"),
        ("once", calls.append, "two steps named 'once'"),
        ("", calls.append, "is not a name"),
        ("called", None, "do not call it"),
        ("async", anyio.sleep, "astep"),
    ]:
        with pytest.raises(liteq.ConfigError, match=complaint):
            job.step(name, fn, 2)
    assert calls == [1]
    assert list(app._core.store.steps.load(job.id)) == ["once"]
    with pytest.raises(liteq.ConfigError, match="outside a job"):
        current_job()


def test_a_result_that_cannot_be_stored_does_not_repeat_its_step(app):
    job = app.task(name="order", backoff=0)(lambda: current_job().step("open", object)).enqueue()
    assert ManualWorker(app).drain() == [[job.id]]
    with pytest.raises(liteq.JobFailed, match="Step 'open' ran, but its result cannot be stored"):
        job.result(0)


def test_a_worker_that_was_given_up_for_dead_stores_no_step(app):
    app.task(name="order")(lambda: None).enqueue()
    worker = ManualWorker(app)
    [zombie] = worker.take()
    liteq.CurrentJob(zombie).step("first", str, "kept")
    worker.crash()
    [heir] = ManualWorker(app).take()
    with pytest.raises(liteq.JobCancelled, match="passed to another worker"):
        liteq.CurrentJob(zombie).step("second", str, "stale")
    assert [liteq.CurrentJob(heir).step(n, str, "new") for n in ("first", "second")] == [
        "kept",
        "new",
    ]
