import os
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import anyio
import pytest

import liteq
from tests.support.helpers import sqlite_only
from tests.support.workers import burst, counts, quiet_worker


def test_a_job_goes_from_enqueue_to_result(app):
    @app.task(queue="mail", priority=3)
    def send(to: str, *, urgent: bool = False):
        """Send it."""
        return to, urgent

    assert send("direct") == ("direct", False)
    assert (send.__name__, send.__doc__) == ("send", "Send it.")
    job = send.enqueue("ann", urgent=True)
    assert app.counts() == {
        "waiting": 0,
        "ready": 1,
        "running": 0,
        "done": 0,
        "dead": 0,
        "cancelled": 0,
    }
    info = job.info()
    assert (info.task, info.queue, info.priority, info.attempts) == (send.name, "mail", 3, 0)
    assert info.arguments == "'ann', urgent=True"

    burst(app)
    assert job.result(0) == app.job(job.id).result(0) == ("ann", True)
    assert {job, app.job(job.id)} == {job}
    info = job.info()
    assert (info.state, info.attempts, info.error, info.errors) == ("done", 1, None, ())
    assert info.enqueued_at <= info.started_at <= info.finished_at
    assert info.finished_at.utcoffset() == timedelta(0)


def test_values_reach_the_job_and_come_back_unchanged(app):
    @app.task
    def echo(value):
        return value

    values = [None, 2**80, (1, {2}), {3: b"\0"}, "\0\ud800é", Decimal("1.10"), datetime.now(UTC)]
    jobs = app.enqueue_many(echo.prepare(value) for value in values)
    burst(app)
    assert [repr(job.result(0)) for job in jobs] == list(map(repr, values))


def test_jobs_run_by_priority_and_then_by_age(app):
    order = []
    first = app.task(lambda name: order.append(name), name="first")
    second = app.task(lambda name: order.append(name), name="second", queue="other", priority=1)
    first.using(priority=-1).enqueue("low")
    first.enqueue("old")
    second.using(priority=0).enqueue("middle")
    first.enqueue("new")
    second.enqueue("high")
    first.using(priority=9).using(queue="third").enqueue("highest")
    burst(app, 1)
    assert order == ["highest", "high", "old", "middle", "new", "low"]


def test_a_delayed_job_waits_and_a_past_time_does_not(app):
    task = app.task(lambda: None, name="task")
    at = datetime(2999, 1, 1, tzinfo=UTC)
    timed = task.using(delay=5).using(run_at=at).enqueue()
    delayed = task.using(delay=timedelta(hours=1)).enqueue()
    task.using(run_at=datetime(2001, 1, 1, tzinfo=UTC)).enqueue()
    task.enqueue()  # `using` has left the task as it was.
    burst(app)
    assert counts(app) == {"waiting": 2, "done": 2}
    assert timed.info().due_at == timed.info().scheduled_at == at
    info = delayed.info()
    assert (info.due_at - info.enqueued_at).total_seconds() == pytest.approx(3600)


def test_a_batch_is_committed_whole_and_in_order_or_not_at_all(app):
    double = app.task(lambda n: n * 2, name="double")
    with pytest.raises(liteq.ArgumentError):
        app.enqueue_many(double.prepare(n) for n in (1, 2, object()))
    assert app.enqueue_many([]) == []
    assert counts(app) == {}

    jobs = app.enqueue_many(double.using(priority=n % 3).prepare(n) for n in range(20))
    burst(app)
    assert [job.result(0) for job in jobs] == list(range(0, 40, 2))


def test_result_says_why_there_is_none(app):
    @app.task(backoff=3600)
    def fail():
        raise KeyError("k")

    waiting, dead, cancelled = fail.enqueue(), fail.using(retries=0).enqueue(), fail.enqueue()
    assert cancelled.cancel()
    burst(app)
    with pytest.raises(TimeoutError, match=r"still waiting.*KeyError: 'k'") as caught:
        waiting.result(timedelta(milliseconds=5))
    assert isinstance(caught.value, liteq.ResultTimeout)
    with pytest.raises(liteq.JobFailed, match=r"dead after 1 attempt.*KeyError: 'k'"):
        dead.result()
    with pytest.raises(liteq.JobCancelled):
        cancelled.result()
    assert not dead.cancel()
    for method in ("result", "info", "cancel", "retry"):
        with pytest.raises(liteq.JobNotFound, match="no job 999"):
            getattr(app.job(999), method)()


def test_keep_zero_leaves_nothing_of_a_success(app):
    job = app.task(lambda: 1, name="task", keep=0).enqueue()
    with pytest.raises(liteq.ResultUnavailable, match="keep=0"):
        job.result()
    burst(app)
    assert counts(app) == {}


def test_a_producer_needs_only_the_name_or_a_former_one(app, dsn):
    @app.task(name="mail.send", aliases=["old.send"])
    def send(to):
        return liteq.current_job().task, to

    producer = liteq.App(dsn)
    jobs = [producer.ref(name).enqueue(name) for name in ("mail.send", "old.send")]
    with pytest.raises(liteq.ConfigError, match="only by name"):
        producer.ref("mail.send")("x")
    burst(app)
    assert [job.result(0) for job in jobs] == [
        ("mail.send", "mail.send"),
        ("mail.send", "old.send"),
    ]
    producer.close()
    with pytest.raises(liteq.ArgumentError):
        app.ref("old.send").enqueue()  # Here the signature is known.


def test_an_app_factory_configures_the_app_after_its_tasks(dsn, tmp_path, monkeypatch):
    monkeypatch.setenv("LITEQ_DSN", str(tmp_path / "unused.db"))
    app = liteq.App()
    echo = app.task(lambda text: text, name="echo")
    echo.prepare("x" * 100)
    app.job(1)

    app.configure(dsn, max_payload=50)
    with pytest.raises(liteq.ArgumentError, match="max_payload"):
        echo.enqueue("x" * 100)
    echo.enqueue("x")
    app.configure(dsn)  # A factory that runs twice changes nothing.
    with pytest.raises(liteq.ConfigError, match="too late"):
        app.configure(tmp_path / "other.db")
    assert counts(app) == {"ready": 1}

    app.close()
    app.configure(tmp_path / "other.db")
    assert counts(app) == {}
    app.close()
    assert not (tmp_path / "unused.db").exists()


def test_the_default_store_is_the_variable_or_else_a_local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable, file in [("", "liteq.db"), ("sqlite:///named.db", "named.db")]:
        app = liteq.App()
        monkeypatch.setenv("LITEQ_DSN", variable)
        assert not os.path.exists(file)
        app.counts()
        app.close()
        assert os.path.exists(file)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_async_twins(app, backend):
    @app.task(retries=0)
    async def invert(n):
        return 1 / n

    async def main():
        # The application's own thread capacity is used up, and we do not need it.
        limiter = anyio.to_thread.current_default_thread_limiter()
        limiter.total_tokens = 1
        await limiter.acquire()
        assert await invert(2) == 0.5
        good = await invert.aenqueue(4)
        bad, unwanted = await app.aenqueue_many(invert.prepare(n) for n in (0, 1))
        assert await unwanted.acancel()
        assert (await app.acounts())["ready"] == 2
        with pytest.raises(liteq.ResultTimeout):
            await good.aresult(0)
        async with quiet_worker(app):
            assert await good.aresult(30) == 0.25
            with pytest.raises(liteq.JobFailed, match="ZeroDivisionError"):
                await bad.aresult(30)
            assert await unwanted.aretry()
            assert await unwanted.aresult(30) == 1
        assert (await bad.ainfo()).state == "dead"
        await app.aclose()

    anyio.run(main, backend=backend)


@sqlite_only
def test_waiting_for_results_holds_no_threads(app):
    async def main():
        task = app.task(lambda: None, name="task")
        job = await task.aenqueue()
        before = threading.active_count()
        async with anyio.create_task_group() as group:
            for _ in range(60):
                group.start_soon(job.aresult)
            # With a thread for each waiter, these would never get one.
            for _ in range(3):
                await task.aenqueue()
            assert threading.active_count() - before < 60
            await job.ainfo()
            group.cancel_scope.cancel()

    anyio.run(main)


@sqlite_only
def test_a_task_has_one_name_as_a_script_a_module_and_an_import(project):
    (project.folder / "shop").mkdir()
    (project.folder / "shop" / "__init__.py").touch()
    source = """
        @jobs.task
        def work():
            return __name__

        if __name__ == "__main__":
            print(work.name, work.enqueue().id)
        """
    project.write(source)
    project.write(source, module="shop/tasks")
    assert project.run("myapp.py") == "myapp.work 1\n"
    assert project.run("shop/tasks.py") == "shop.tasks.work 2\n"
    assert project.run("-m", "shop.tasks") == "shop.tasks.work 3\n"
    project.run("-m", "liteq", "worker", "shop.tasks:jobs", "--burst")
    assert [project.app.job(id).result(0) for id in (2, 3)] == ["shop.tasks"] * 2


@sqlite_only
def test_importing_and_enqueueing_load_nothing_that_they_do_not_need(project):
    script = "import sys, liteq; liteq.App().ref('x').enqueue(); print(*sys.modules)"
    loaded = {name.partition(".")[0] for name in project.run("-c", script).split()}
    assert "apsw" in loaded
    assert not loaded & {
        *("anyio", "asyncio", "click", "croniter", "yaml", "sqlite3", "pydantic", "django"),
        *("psycopg", "starlette", "jinja2", "uvicorn", "prometheus_client", "opentelemetry"),
    }
