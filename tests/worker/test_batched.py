"""Batched tasks: each item is a job of its own, and one call takes many."""

import asyncio
import threading
from dataclasses import dataclass

import anyio
import pytest

import liteq
from liteq._worker import intake
from liteq._worker.batch import batchings
from liteq.testing import Sandbox
from tests.support.helpers import wait_for
from tests.support.manual_worker import BOOM, ManualWorker, ids, outcome
from tests.support.workers import burst, counts, errors, quiet_worker, reach


@dataclass
class Doc:
    id: int


def recording(app, calls, body=lambda items: None, *, is_async=False, **options):
    def index(items):
        calls.append(items)
        return body(items)

    async def aindex(items):
        await anyio.sleep(0)
        return index(items)

    return app.batched(name="index", **options)(aindex if is_async else index)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_300_items_make_6_calls_and_each_has_its_own_result(app, is_async):
    calls = []
    index = recording(app, calls, lambda items: [-n for n in items], is_async=is_async, size=50)
    jobs = app.enqueue_many(index.prepare(n) for n in range(300))
    burst(app, concurrency=4)
    assert sorted(calls) == [list(range(at, at + 50)) for at in range(0, 300, 50)]
    assert [job.result(0) for job in jobs[::37]] == [-n for n in range(0, 300, 37)]


def test_items_and_results_keep_their_types_and_the_call_knows_its_jobs(app):
    @app.batched
    def index(docs: "list[Doc]") -> list[Doc | Exception] | None:
        seen.extend(liteq.current_job().items)
        return [Doc(-doc.id) for doc in docs]

    seen, jobs = [], [index.enqueue(Doc(1)), app.ref(index.name).enqueue(item=Doc(2))]
    burst(app)
    assert (seen, [job.result(0) for job in jobs]) == (jobs, [Doc(-1), Doc(-2)])


def test_a_call_is_due_when_it_is_full_or_its_oldest_item_has_waited(app, echo):
    index, worker = recording(app, [], size=3, max_wait=60), ManualWorker(app)
    batches = {"index": index._definition.batching}
    items = app.enqueue_many(index.prepare(n) for n in range(4))
    plain = app.enqueue_many(echo.prepare() for _ in range(3))
    assert ids(worker.claim(2, batches=batches)) == ids([*items[:3], plain[0]])
    worker.move_clock(50)
    items.append(index.enqueue(4))
    assert ids(worker.claim(5, batches=batches)) == ids(plain[1:])
    worker.move_clock(11)
    assert ids(worker.claim(1, batches=batches)) == ids(items[3:])


def test_a_worker_wakes_for_max_wait_and_a_call_takes_one_slot(app, echo):
    release, calls = threading.Event(), []
    index = recording(app, calls, lambda items: release.wait(30) and None, size=9, max_wait=0.05)
    with quiet_worker(app, concurrency=2):
        try:
            first, *others = app.enqueue_many(index.prepare(n) for n in range(5))
            wait_for(lambda: calls)
            first.cancel()
            assert echo.enqueue("beside").result(30) == "beside"
        finally:
            release.set()
        reach(first, "cancelled")
    assert (calls, [job.info().state for job in others]) == ([[0, 1, 2, 3, 4]], ["done"] * 4)


def test_an_exception_in_the_list_is_that_items_own(app):
    def body(items):
        fates = {1: ValueError("no"), 2: liteq.Abort("never"), 3: liteq.Snooze(3600)}
        return [fates.get(n, n) for n in items]

    index = recording(app, [], body, backoff=3600)
    jobs = app.enqueue_many(index.prepare(n) for n in range(4))
    burst(app)
    infos = [(job.info().state, job.info().attempts, errors(job)) for job in jobs]
    assert infos == [
        ("done", 1, []),
        ("waiting", 1, ["ValueError"]),
        ("dead", 1, ["Abort"]),
        ("waiting", 0, []),
    ]


@pytest.mark.parametrize("error", [ValueError, liteq.Abort])
@pytest.mark.parametrize("concurrency", [1, 10])
def test_a_call_that_raises_is_halved_and_only_a_failure_alone_counts(app, error, concurrency):
    def body(items):
        if 5 in items:
            raise error("poison")

    calls = []
    index = recording(app, calls, body, size=8, retries=1, backoff=0)
    jobs = app.enqueue_many(index.prepare(n) for n in range(8))
    burst(app, concurrency=concurrency)
    alone = [[5]] * (2 if error is ValueError else 1)
    assert [call for call in calls if 5 in call] == [[*range(8)], [4, 5, 6, 7], [4, 5], *alone]
    assert (counts(app), jobs[5].info().state) == ({"done": 7, "dead": 1}, "dead")


def test_the_halves_wait_for_the_backoff(app):
    index = recording(app, calls := [], lambda items: 1 / 0, retries=0, backoff=3600)
    app.enqueue_many(index.prepare(n) for n in range(4))
    burst(app)
    assert (len(calls), counts(app)) == (1, {"waiting": 4})


@pytest.mark.parametrize(("returned", "said"), [([1] * 9, "9 result"), (True, "a bool")])
def test_the_wrong_number_of_results_is_named_and_loses_nothing(app, returned, said):
    index = recording(app, [], lambda items: returned, retries=0, backoff=0)
    jobs = app.enqueue_many(index.prepare(n) for n in range(2))
    burst(app)
    assert counts(app) == {"dead": 2}
    assert f"index was given 1 item(s) and returned {said}" in jobs[1].info().error


def test_an_item_that_cannot_be_read_fails_without_the_others(app):
    index = recording(app, calls := [], retries=0)
    producer = liteq.App(app._core.config.dsn)
    jobs = [producer.ref("index").enqueue(1, 2), index.enqueue(3)]
    producer.close()
    burst(app)
    assert (calls, jobs[1].info().attempts) == ([[3]], 1)
    assert "each job takes one argument" in jobs[0].info().error


def test_jobs_that_were_enqueued_by_keyword_run_once_their_task_is_batched(app):
    producer = liteq.App(app._core.config.dsn)

    @producer.task(name="index")
    def index_one(doc: Doc) -> None: ...

    jobs = [index_one.enqueue(doc=Doc(1)), index_one.enqueue(Doc(2))]
    producer.close()

    @app.batched(name="index", retries=0, fair=lambda doc: doc.id)
    def index(docs: list[Doc]) -> list[int]:
        return [doc.id for doc in docs]

    jobs.append(index.enqueue(item=Doc(3)))
    burst(app)
    assert [app.job(job.id).result(0) for job in jobs] == [1, 2, 3]


def test_an_exceptions_class_among_the_results_fails_its_item(app):
    index = recording(app, [], lambda items: [KeyError if n else n for n in items], retries=0)
    jobs = app.enqueue_many(index.prepare(n) for n in range(2))
    burst(app)
    assert [(job.info().state, job.info().error) for job in jobs] == [
        ("done", None),
        ("dead", "KeyError"),
    ]


def test_a_timeout_and_a_hook_apply_to_the_call(app):
    hooked = []

    @app.around_job
    def hook(job):
        hooked.append(len(job.items))
        yield

    @app.batched(timeout=0.05, retries=0, backoff=0)
    async def index(items):
        await anyio.sleep(60 * ("slow" in items))

    quick, slow = app.enqueue_many(map(index.prepare, ["quick", "slow"]))
    burst(app)
    assert (hooked, quick.info().state, errors(slow)) == ([2, 1, 1], "done", ["JobTimeout"] * 2)


def test_limits_apply_to_items_and_keys_take_turns(app):
    calls = []
    limit = liteq.Limit(running=6)
    index = recording(app, calls, size=4, limit=limit, fair=lambda item: item[0])
    app.enqueue_many(
        index.prepare(f"{key}{n}") for key, count in [("a", 40), ("b", 2)] for n in range(count)
    )
    burst(app, concurrency=1)
    assert {"b0", "b1"} <= {*calls[0], *calls[1]}
    assert (counts(app), max(map(len, calls))) == ({"done": 42}, 4)


def test_a_stop_hands_back_every_item(app):
    began = threading.Event()

    @app.batched(max_wait=0)
    async def index(items):
        began.set()
        await anyio.sleep(60)

    jobs = app.enqueue_many(index.prepare(n) for n in range(5))
    with quiet_worker(app, drain_timeout=0):
        assert began.wait(30)
    assert {(job.info().state, job.info().attempts) for job in jobs} == {("ready", 0)}


def test_a_child_process_that_crashes_is_narrowed_down_to_its_item(project):
    project.write("""
        @jobs.batched(name="index", executor="process", backoff=0)
        def index(items):
            if 1 in items:
                os._exit(3)
            return [ValueError("odd") if n == 3 else -n for n in items]
    """)
    index = project.app.ref("index").using(retries=0)
    jobs = project.app.enqueue_many(index.prepare(n) for n in range(4))
    project.run("-m", "liteq", "worker", "myapp:jobs", "--burst")
    assert [job.info().state for job in jobs] == ["done", "dead", "done", "dead"]
    assert (jobs[2].result(0), jobs[3].info().error) == (-2, "ValueError: odd")


def test_the_sandbox_waits_for_max_wait_and_leaves_no_item_behind():
    app, calls = liteq.App(), []
    index = recording(app, calls, size=3, max_wait=10)
    with Sandbox(app) as sandbox:
        for n, delay in enumerate([0, 5, 20, 100, 100, 100, 100]):
            index.using(delay=delay).enqueue(n)
        assert len(sandbox.run(until=101)) == 7
    assert calls == [[0, 1], [2], [3, 4, 5], [6]]


def test_what_cannot_work_is_refused(app):
    with pytest.raises(liteq.ConfigError, match="one argument: a list of items"):
        app.batched(lambda a, b: None, name="two")
    with pytest.raises(liteq.ConfigError, match="no option 'debounce'"):
        app.batched(debounce=1)
    with pytest.raises(liteq.ConfigError, match="from 1 to 10000"):
        recording(app, [], size=0)
    index = recording(app, [], lambda items: liteq.current_job().step("s", int), retries=0)
    job = index.enqueue(1)
    burst(app)
    assert "can have no steps or waits" in job.info().error


def claimed(worker, room):
    worker.advance()
    return worker.claim(room, batches=batchings(worker.core))


def test_the_wait_for_a_limit_counts_towards_max_wait(app):
    index = recording(app, [], size=10, max_wait=60, limit=liteq.Limit(2))
    items, worker = app.enqueue_many(index.prepare(n) for n in range(4)), ManualWorker(app)
    assert claimed(worker, 1) == []
    worker.move_clock(61)
    worker.finish_and_claim(map(outcome, claimed(worker, 1)))
    assert ids(claimed(worker, 1)) == ids(items[2:])


def test_an_item_that_is_handed_back_does_not_wait_again(app):
    item = app.ref("index").enqueue(1)
    recording(app, [], size=10, max_wait=60, limit=liteq.Limit(2))
    worker = ManualWorker(app)
    worker.move_clock(61)
    [claim] = claimed(worker, 1)
    worker.finish_and_claim([intake.admit(worker.core, claim)[1]])  # It lacked the limit.
    assert ids(claimed(worker, 1)) == [item.id]


def test_a_claim_takes_no_more_halves_than_there_are_slots(app):
    index, worker = recording(app, [], size=120, max_wait=60), ManualWorker(app)
    app.enqueue_many(index.prepare(n) for n in range(240))
    failed = claimed(worker, 2)
    worker.finish_and_claim(outcome(c, "retry", failure=BOOM, batch_size=70) for c in failed)
    assert [len(claimed(worker, room)) for room in (1, 2, 5)] == [70, 140, 30]


def test_an_items_one_parameter_is_the_item(app):
    assert recording(app, []).enqueue(7).info().params == {"item": 7}


def test_the_only_item_that_can_be_read_is_on_its_last_attempt(app):
    seen = []
    app.ref("index").enqueue(1, 2)
    index = recording(app, [], lambda _: seen.append(liteq.current_job().last_attempt), retries=0)
    index.enqueue(3)
    burst(app)
    assert seen == [True]


def test_halves_do_not_begin_beside_the_thread_of_a_call_that_timed_out(app, caplog):
    release, calls = threading.Event(), []

    @app.batched(name="index", size=2, timeout=0.05, retries=0, backoff=0)
    async def index(items):
        calls.append(items)
        await asyncio.to_thread(release.wait) if len(items) == 2 else None

    jobs = app.enqueue_many(map(index.prepare, [1, 2]))
    with quiet_worker(app):
        try:
            wait_for(lambda: "waits for a thread" in caplog.text or len(calls) > 1)
            assert calls == [[1, 2]]
        finally:
            release.set()
        assert [job.result(30) for job in jobs] == [None, None]
