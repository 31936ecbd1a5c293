from contextvars import Context
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NotRequired, TypedDict

import pytest

import liteq
from liteq import current_job
from liteq._store.sql import signals
from liteq._worker.calling import run_job
from tests.support.callers import KINDS, open_caller
from tests.support.helpers import every_driver, postgres_only, sqlite_only, together
from tests.support.workers import quiet_worker

DAY = 86400


@dataclass
class Verdict:
    by: str
    fee: Decimal = Decimal(0)


@pytest.fixture
def listen(app):
    """Gives the values of `count` signals, with None for each timeout."""

    @app.task(name="listen", retries=0)
    def listen(count=1, timeout=None):
        heard = []
        for _ in range(count):
            try:
                heard.append(current_job().receive("go", timeout=timeout))
            except liteq.SignalTimeout:
                heard.append(None)
        return heard

    return listen


@every_driver
@pytest.mark.parametrize("timeout", [None, DAY])
def test_a_signal_is_taken_whenever_it_comes(listen, worker, timeout):
    job = listen.enqueue(4, timeout)
    assert job.signal("go", "before the start")
    [attempt] = worker.take()
    assert job.signal("go", "during the run")
    outcome = Context().run(run_job, attempt)
    assert outcome.verdict == "waiting"
    assert job.signal("go", "as the wait begins")
    worker.finish_and_claim([outcome])
    assert worker.drain() == [[job.id]]
    assert job.signal("other", "ends no wait")
    worker.drain()
    assert job.info().state == "waiting"
    assert job.signal("go", "in the wait")
    assert job.info().state == "ready"
    worker.drain()
    assert job.result(0) == [
        "before the start",
        "during the run",
        "as the wait begins",
        "in the wait",
    ]
    assert not job.signal("go")


def test_no_signal_is_lost_in_a_race_with_real_workers(app, listen):
    jobs = app.enqueue_many(listen.prepare(10) for _ in range(4))

    def send(job):
        return [job.signal("go", n) for n in range(10)]

    with quiet_worker(app), quiet_worker(app):
        together(*(lambda job=job: send(job) for job in jobs))
        assert [job.result(30) for job in jobs] == [list(range(10))] * 4


def test_a_timeout_is_replayed_and_a_late_signal_goes_to_the_next_wait(listen, worker):
    job = listen.enqueue(3, DAY)
    worker.drain()
    worker.move_clock(DAY + 1)
    job.signal("go", "late")
    worker.drain()
    job.signal("go", "last")
    worker.drain()
    assert job.result(0) == [None, "late", "last"]


def test_a_signal_in_time_counts_although_no_worker_looked_until_later(listen, worker):
    job = listen.enqueue(1, DAY)
    [attempt] = worker.take()
    Context().run(run_job, attempt)
    job.signal("go", "in time")
    worker.crash()
    worker.move_clock(2 * DAY)
    worker.peer().drain()
    assert job.result(0) == ["in time"]


def test_an_uncaught_timeout_uses_no_retries_and_forgetting_waits_anew(app, worker):
    job = app.task(name="ask")(lambda: current_job().receive("go", timeout=DAY)).enqueue()
    worker.drain()
    worker.pass_time(DAY + 1)
    worker.drain()
    with pytest.raises(liteq.JobFailed, match=r"1 attempt.*SignalTimeout: No signal 'go' came"):
        job.result(0)
    assert not job.signal("go", "revives nothing")
    assert job.retry(forget_steps=True)
    worker.drain()
    job.signal("go", "yes")
    worker.drain()
    assert job.result(0) == "yes"


def test_a_signal_revives_nothing(app, listen, worker):
    job = listen.enqueue()
    worker.drain()
    job.cancel()
    assert not job.signal("go")
    assert (worker.drain(), job.info().state) == ([], "cancelled")
    with pytest.raises(liteq.JobNotFound):
        app.job(999).signal("go")


def test_a_signal_does_not_start_a_job_before_its_time_or_its_parents(listen, worker):
    later = listen.using(delay=DAY).enqueue()
    after = listen.using(after=later).enqueue()
    assert later.signal("go")
    assert after.signal("go")
    assert worker.drain() == []


def test_a_key_drops_a_repeat_even_after_the_first_was_taken(listen, worker):
    job = listen.enqueue(2)
    for value in (1, 2):
        assert job.signal("go", value, key="a")
    worker.drain()
    assert job.signal("go", 3, key="a")
    assert worker.drain() == []
    job.signal("go", 4, key="b")
    worker.drain()
    assert job.result(0) == [1, 4]


@sqlite_only
def test_a_type_decodes_the_value_and_a_bad_one_can_be_passed_over(app, worker):
    seen = []

    @app.task
    def review():
        job = current_job()
        for wanted in (Verdict, Verdict, list[Verdict], Verdict, int, float):
            try:
                seen.append(job.receive("v", type=wanted))
            except liteq.ArgumentError as error:
                seen.append(str(error))

    job, paid = review.enqueue(), Verdict("ann", Decimal("1.10"))
    for value in (paid, {"by": "bo"}, [paid], {"who": 1}, "three", 3):
        job.signal("v", value)
    with pytest.raises(liteq.ArgumentError):
        job.signal("v", object())
    worker.drain()
    assert seen[:3] == [paid, Verdict("bo"), [paid]]
    assert "cannot be read as Verdict" in seen[3]
    assert "type= is int" in seen[4]
    assert seen[5] == 3


class Form(TypedDict):
    by: str
    note: "NotRequired[str]"


@sqlite_only
def test_a_value_must_fit_every_part_of_the_type(app, worker):
    cases = [
        (Literal["yes", "no"], ["no"], ["maybe", None]),
        (Literal[1], [1], [True]),
        (int | None, [1, None], ["1"]),
        (list[int], [[], [1]], ["abc", ["a"], None]),
        (list[Verdict], [[Verdict("ann")]], [{"by": "ann"}, [None]]),
        (tuple[str, float], [("a", 1)], [("a",), (1, "a")]),
        (dict[str, list[int]], [{"a": [1]}], [{1: [1]}, {"a": ["b"]}]),
        (Form, [{"by": "ann"}], [{}, {"by": 1}, {"by": "ann", "note": 1}]),
        (Any, [None, {"by": "ann"}], [Verdict("ann")]),
    ]
    receive = app.task(name="receive", retries=0)(
        lambda case: repr(current_job().receive("v", type=cases[case][0]))
    )
    for case, (_, good, bad) in enumerate(cases):
        for value in good + bad:
            job = receive.enqueue(case)
            job.signal("v", value)
            worker.drain()
            if any(value is one for one in good):
                assert job.result(0) == repr(value)
            else:
                with pytest.raises(liteq.JobFailed, match=r"ArgumentError: Signal 'v'.*type="):
                    job.result(0)


@pytest.mark.parametrize("mended", ["signal", "code"])
def test_a_job_that_died_of_a_value_goes_on_from_that_wait(app, worker, mended):
    wanted, effects = [int], []

    @app.task(retries=0)
    def review():
        job = current_job()
        job.step("effect", effects.append, "once")
        return [job.receive("v", type=wanted[-1]), job.receive("v")]

    job = review.enqueue()
    worker.drain()
    job.signal("v", "one")
    worker.drain()
    assert job.info().state == "dead"
    if mended == "code":
        wanted.append(str)
    assert job.retry()
    worker.drain()
    assert [reason.cause for reason in app.admin.explain(job.id)][:1] == ["signal"]
    for value in [1, 2] if mended == "signal" else [2]:
        assert job.signal("v", value)
        worker.drain()
    assert (job.result(0), effects) == ([1 if mended == "signal" else "one", 2], ["once"])


def test_signals_have_a_limit_and_go_with_their_job(app, worker, monkeypatch):
    monkeypatch.setattr(signals, "MOST_SIGNALS", 2)
    job = app.task(name="deaf", keep=0)(lambda: None).enqueue()
    [attempt] = worker.take()
    assert job.signal("a")
    assert job.signal("b")
    with pytest.raises(liteq.ConfigError, match="has been sent 2 signals"):
        job.signal("c")
    assert len(worker.store.waits.pending_signals(job.id)) == 2
    worker.run(attempt)
    assert (worker.state(job.id), worker.store.waits.pending_signals(job.id)) == (None, [])


@pytest.mark.anyio
@pytest.mark.parametrize(("dsn", "kind"), KINDS, indirect=["dsn"])
async def test_a_signal_and_a_trees_fate_commit_with_the_transaction(
    app, listen, worker, dsn, kind
):
    parent = app.task(name="parent")(lambda: current_job().gather("all", [listen.prepare()]))
    job, stopped, restarted = listen.enqueue(), parent.enqueue(), parent.enqueue()
    worker.drain()
    async with open_caller(app, dsn, kind) as caller:
        joined = {"connection": caller.connection}
        for ending in ("rollback", "commit"):
            await caller.execute("DELETE FROM liteq_paused_queues")  # To begin a transaction.
            assert await caller.call(job, "signal", "go", ending, key=7, **joined)
            assert await caller.call(stopped, "cancel", **joined)
            assert await caller.call(stopped, "retry", **joined)
            assert await caller.call(restarted, "retry", forget_steps=True, **joined)
            assert worker.counts() == {"waiting": 5}
            await caller.end(ending)
    assert worker.counts() == {"ready": 4, "cancelled": 1}
    worker.drain()
    assert job.result(0) == ["commit"]


@postgres_only
def test_a_wait_that_begins_during_the_senders_transaction_gets_the_signal(
    listen, worker, connection
):
    job = listen.enqueue()
    [attempt] = worker.take()
    job.signal("go", "slow", connection=connection)
    postponed = worker.run(attempt).postponed
    connection.commit()
    worker.finish_and_claim(postponed)
    worker.drain()
    assert job.result(0) == ["slow"]


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_the_async_calls(app):
    @app.task
    async def ask() -> Verdict:
        return await current_job().areceive("v", timeout=60, type=Verdict)

    async with quiet_worker(app):
        job = await ask.aenqueue()
        async for info in job.awatch(30):
            if info.state == "waiting":
                assert await job.asignal("v", {"by": "ann"})
        assert await job.aresult(0) == Verdict("ann")
