"""Progress, `watch`, and what hooks can learn of a job."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from queue import SimpleQueue

import pytest

import liteq
from liteq import current_job
from liteq.testing import Sandbox
from tests.support.helpers import sqlite_only
from tests.support.manual_worker import purge
from tests.support.workers import burst, quiet_worker


@dataclass
class Order:
    number: int


@pytest.mark.parametrize("keep", [60, 0])
def test_watch_yields_each_change_until_the_end(app, keep):
    orders = SimpleQueue()

    @app.task(keep=keep)
    def export():
        current_job().progress(1, 2, "reading")
        orders.get(timeout=30)
        current_job().progress(2, 2)
        current_job().receive("go")

    job, seen = export.enqueue(), []
    watching = job.watch(timeout=30)
    assert next(watching).state == "ready"
    with quiet_worker(app):
        for info in watching:
            seen.append((info.state, info.progress, info.progress_message))
            if info.progress_message:
                orders.put("go on")
            if info.state == "waiting":
                job.signal("go")
    assert ("running", (1, 2), "reading") in seen
    assert ("waiting", (2, 2), None) in seen
    assert seen[-1][0] == "done"


def test_many_watchers_see_children_change_and_a_timeout_ends_a_watch(app, square, worker):
    parent = app.task(name="parent")(lambda: current_job().gather("a", [square.prepare(2)] * 2))
    job = parent.enqueue()
    worker.run(*worker.take())
    watches = [job.watch(30) for _ in range(5)]
    assert [next(watch).children for watch in watches] == [{"ready": 2}] * 5
    with pytest.raises(liteq.ResultTimeout, match="still waiting"):
        list(job.watch(timeout=0.01))
    with ThreadPoolExecutor(5) as pool:
        changes = [pool.submit(next, watch) for watch in watches]
        worker.take(1)
        assert [change.result().children for change in changes] == [{"ready": 1, "running": 1}] * 5
    with pytest.raises(liteq.JobNotFound):
        next(app.job(999).watch())


def test_a_watch_in_a_sandbox_does_not_hang():
    app = liteq.App()
    task = app.task(name="idle")(lambda: None)
    with Sandbox(app), pytest.raises(liteq.ResultTimeout, match="runs nothing by itself"):
        list(task.enqueue().watch())


def test_a_message_is_made_safe_and_outlasts_a_death(app, worker):
    @app.task(retries=0)
    def fail():
        with pytest.raises(liteq.ConfigError, match="is not text"):
            current_job().progress(1, 2, 3)
        current_job().progress(1, message="\0\ud800\x1b" + "x" * 5000)
        raise ValueError

    job = fail.enqueue()
    worker.drain()
    info = job.info()
    assert (info.state, info.progress) == ("dead", (1, None))
    assert info.progress_message.startswith(r"\x00\ud800\x1bxx")
    assert len(info.progress_message) < 1100
    assert worker.row(job.id).progress == "[1,null]"
    job.retry()
    assert job.info().progress_message == info.progress_message


@sqlite_only
def test_hooks_see_the_arguments_by_name_and_the_last_attempt(app):
    seen = []

    @app.around_job
    def hook(job):
        seen.append((job.params, job.last_attempt))
        yield

    app.on_dead(lambda info: seen.append(info.params))

    @app.task(retries=1, backoff=0)
    def ship(order: Order, /, *notes, express=False, to="home", **more):
        raise ValueError

    ship.enqueue(Order(7), "fragile", to="work", floor=3)
    burst(app)
    params = {"order": Order(7), "notes": ("fragile",), "express": False, "to": "work", "floor": 3}
    assert seen == [(params, False), (params, True), params]


@sqlite_only
def test_params_of_a_listed_job_a_stranger_and_a_copy(app, echo):
    long = echo.enqueue("x" * 10_000)
    [listed] = app.admin.jobs()
    assert listed.params == {"value": "x" * 10_000}
    assert app.ref("unknown").enqueue(1, b=2).info().params == {"args": (1,), "b": 2}
    info = long.info()
    assert pickle.loads(pickle.dumps(info)) == copy.deepcopy(info) == liteq.JobInfo(**vars(info))
    assert asdict(info)["children"] == {}
    with pytest.raises(liteq.ConfigError, match="A copy"):
        _ = copy.deepcopy(info).params


@sqlite_only
def test_a_batched_call_has_its_items_as_params_and_cannot_wait(app):
    seen = []

    @app.batched(size=2, max_wait=0, retries=0, backoff=0)
    def index(docs: list[int]) -> None:
        seen.append((current_job().params, current_job().last_attempt))
        current_job().sleep("nap", 1)

    job, _ = app.enqueue_many([index.prepare(1), index.prepare(2)])
    burst(app, concurrency=1)
    assert seen == [({"docs": [1, 2]}, False), ({"docs": [1]}, True), ({"docs": [2]}, True)]
    assert "ConfigError" in job.info().error


def test_a_watched_job_that_is_purged_is_not_taken_for_done(app, echo):
    job = echo.enqueue()
    next(watching := job.watch(30))
    job.cancel()
    purge(app._core.store, [job.id])
    with pytest.raises(liteq.JobNotFound):
        next(watching)
