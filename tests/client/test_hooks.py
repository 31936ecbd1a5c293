import asyncio
import contextlib
import contextvars
import threading

import anyio
import pytest

import liteq
from tests.support.helpers import sqlite_only, wait_for
from tests.support.workers import burst, counts, errors, on_each_loop, quiet_worker


def test_an_error_calls_metadata_and_signals_by_their_names(echo):
    with pytest.raises(liteq.ArgumentError, match=r"^metadata\['a'\] is of type object"):
        echo.using(metadata={"a": object()})
    with pytest.raises(liteq.ArgumentError, match=r"^Signal 'ok': its value is of type object"):
        echo.enqueue().signal("ok", object())


def test_metadata_travels_from_the_producers_context_to_the_jobs(app):
    request = contextvars.ContextVar("request")
    committed = []

    @app.around_enqueue
    def stamp(job):
        job.metadata["request"] = request.get()
        assert job.id is None
        yield
        committed.append((job.id, job.task, job.queue))

    @app.around_job
    def restore(job):
        request.set(job.metadata["request"])
        yield

    @app.task(name="sync", queue="q")
    def read():
        return request.get()

    @app.task(name="async", queue="q")
    async def aread():
        return request.get()

    request.set(("GET", 7))
    jobs = [read.using(metadata={"user": 1}).enqueue(), anyio.run(aread.aenqueue)]
    jobs += app.enqueue_many([read.prepare(), aread.prepare()])
    burst(app)
    assert [job.result(0) for job in jobs] == [("GET", 7)] * 4
    assert sorted(committed) == [(job.id, job.info().task, "q") for job in jobs]
    assert jobs[0].info().metadata == {"user": 1, "request": ("GET", 7)}
    assert jobs[2].info().metadata == {"request": ("GET", 7)}


@sqlite_only
def test_an_enqueue_hook_can_refuse_a_batch_but_cannot_lose_one_silently(app):
    @app.around_enqueue
    def guard(job):
        if job.queue == "closed":
            raise PermissionError
        if job.queue == "odd":
            job.metadata["handle"] = object()
        yield

    task = app.task(lambda: None, name="task")
    with pytest.raises(PermissionError):
        app.enqueue_many([task.prepare(), task.using(queue="closed").prepare()])
    with pytest.raises(liteq.ArgumentError, match="metadata"):
        task.using(queue="odd").enqueue()
    app.around_enqueue(lambda: contextlib.suppress(Exception))
    for options in ({"connection": object()}, {"queue": "odd"}):
        with pytest.raises(liteq.LiteqError):
            task.using(**options).enqueue()
    assert counts(app) == {}


@sqlite_only
def test_job_hooks_nest_in_order_where_the_job_runs_and_see_its_error(app):
    events = []

    def note(what):
        events.append((what, threading.current_thread().name))

    @app.around_job
    @contextlib.contextmanager
    def outer():
        note("outer")
        try:
            yield
        except KeyError:
            note("saw")
            raise

    @app.around_job
    async def only_for_async_jobs(job):
        note("inner")
        yield

    @app.task(retries=0)
    def plain():
        note("job")
        raise KeyError

    @app.task(retries=0)
    async def coroutine():
        plain()

    plain.enqueue(), coroutine.enqueue()
    burst(app, 1)
    assert events == [
        *((what, "liteq-job-1") for what in ("outer", "job", "saw")),
        *((what, "liteq-loop") for what in ("outer", "inner", "job", "saw")),
    ]
    assert counts(app) == {"dead": 2}


@sqlite_only
def test_a_hook_is_given_the_job_only_if_it_requires_an_argument(app):
    given = []

    def atomic(using="default"):
        given.append(using)
        return contextlib.nullcontext()

    app.around_job(atomic)
    app.around_job(lambda job: atomic(job.id))
    app.around_job(lambda *args: atomic(len(args)))
    job = app.task(lambda: None, name="task").enqueue()
    burst(app)
    assert given == ["default", job.id, 1]


@sqlite_only
def test_a_broken_job_hook_fails_the_attempt_and_says_why(app):
    @app.around_job
    def forgot_to_yield():
        pass

    job = app.task(lambda: None, name="task", retries=0).enqueue()
    burst(app)
    assert errors(job) == ["ConfigError"]
    assert "forgot_to_yield" in job.info().error


def test_hooks_of_the_wrong_shape_are_refused_at_once():
    async def coroutine():
        pass

    async def async_manager():
        yield

    app = liteq.App()
    for register, hook, says in [
        (app.around_job, coroutine, "yield"),
        (app.around_job, lambda job, extra: None, "argument"),
        (app.worker_lifespan, lambda app: None, "no argument"),
        (app.around_enqueue, async_manager, "cannot be async"),
    ]:
        with pytest.raises(liteq.ConfigError, match=says):
            register(hook)


@sqlite_only
@on_each_loop
def test_lifespans_enclose_all_jobs_on_their_loop(app, loop):
    events = []

    @app.worker_lifespan
    def plain():
        events.append("open")
        yield
        events.append("close")

    @app.worker_lifespan
    async def with_tasks():
        async with anyio.create_task_group():
            events.append(anyio.lowlevel.current_token())
            yield
        await anyio.sleep(0.001)
        events.append("aclose")

    @app.task
    async def work():
        events.append(anyio.lowlevel.current_token() == events[1])

    work.enqueue()
    burst(app, loop=loop)
    assert events == ["open", events[1], True, "aclose", "close"]


@sqlite_only
def test_a_lifespan_that_fails_to_open_keeps_the_worker_from_claiming(app):
    @app.worker_lifespan
    def connect():
        raise ConnectionError("no mail server")
        yield

    app.task(lambda: None, name="task").enqueue()
    for start in (quiet_worker(app).start, quiet_worker(app).run):
        with pytest.raises(ConnectionError):
            start()
    assert counts(app) == {"ready": 1}


def test_on_dead_hears_of_each_death_once_whatever_other_hooks_do(app, caplog):
    heard, raised = [], [asyncio.CancelledError, KeyboardInterrupt, ValueError]

    @app.on_dead
    async def broken(info):
        raise raised[info.id - 1]

    @app.on_dead
    def broken_in_a_thread(info):
        raise raised[info.id - 1]

    @app.on_dead
    def alert(info):
        heard.append((info.id, info.state, info.attempts, info.errors[-1].type, info.metadata))

    task = app.task(lambda: 1 / 0, name="task", retries=1, backoff=0).using(metadata={"a": 1})
    with quiet_worker(app):
        task.enqueue(), task.enqueue()
        wait_for(lambda: len(heard) == 2)
    task.enqueue()
    burst(app)  # It does not end before its alerts have gone out.
    assert sorted(heard) == [(id, "dead", 2, "ZeroDivisionError", {"a": 1}) for id in (1, 2, 3)]
    assert caplog.text.count("The on_dead hook") == 6
