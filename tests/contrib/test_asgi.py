import contextlib
import socket
import threading

import anyio
import pytest
from starlette.applications import Starlette

import liteq
from liteq.contrib.asgi import lifespan, wrap
from tests.support.helpers import sqlite_only, wait_for
from tests.support.postgres import Proxy


def serve(application, during=None, backend="asyncio"):
    """Take an application through its lifespan as a server does. Gives its answers and state."""
    answers, state = [], {}

    async def receive():
        if not answers:
            return {"type": "lifespan.startup"}
        if during:
            await during()
        return {"type": "lifespan.shutdown"}

    async def send(message):
        answers.append(message)

    anyio.run(application, {"type": "lifespan", "state": state}, receive, send, backend=backend)
    return answers, state


def types(answers):
    return [answer["type"].removeprefix("lifespan.") for answer in answers]


CLEAN = ["startup.complete", "shutdown.complete"]


async def raises(scope, receive, send):
    raise ValueError("Only HTTP is served here, as in Django.")


async def returns(scope, receive, send):
    return


async def answers_in_http(scope, receive, send):
    await receive()
    await send({"type": "http.response.start", "status": 200})


@sqlite_only
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("way", ["lifespan", "wrap"])
def test_jobs_run_on_the_servers_loop_within_the_apps_own_lifespan(app, way, backend):
    order = []

    @contextlib.asynccontextmanager
    async def own(application):
        order.append("own opens")
        yield {"client": 7}
        order.append("own closes")

    @app.worker_lifespan
    def workers():
        order.append("worker opens")
        yield
        order.append("worker closes")

    @app.task
    async def where():
        return threading.get_ident()

    async def during():
        job = await where.aenqueue()
        assert await job.aresult(timeout=30) == threading.get_ident()

    if way == "lifespan":
        application = Starlette(lifespan=lifespan(app, own))
    else:
        application = wrap(Starlette(lifespan=own), app)
    answers, state = serve(application, during, backend)

    assert (types(answers), state) == (CLEAN, {"client": 7})
    assert order == ["own opens", "worker opens", "worker closes", "own closes"]


@sqlite_only
@pytest.mark.parametrize("inner", [raises, returns, answers_in_http])
def test_an_app_with_no_lifespan_gets_a_worker(app, inner, caplog):
    @app.task
    def double(number):
        return 2 * number

    async def during():
        assert await (await double.aenqueue(21)).aresult(timeout=30) == 42

    assert types(serve(wrap(inner, app), during)[0]) == CLEAN
    assert caplog.messages == []


@sqlite_only
@pytest.mark.parametrize(
    ("culprit", "expected", "steps"),
    [
        ("own start", ["startup.failed"], ["own start"]),
        ("worker", ["startup.failed"], ["own start", "worker", "own end"]),
        ("own end", ["startup.complete", "shutdown.failed"], ["own start", "worker", "own end"]),
    ],
)
def test_a_failed_lifespan_is_reported_to_the_server(app, culprit, expected, steps):
    taken = []

    def step(name):
        taken.append(name)
        if name == culprit:
            raise OSError(f"{name} broke")

    @contextlib.asynccontextmanager
    async def own(application):
        step("own start")
        yield
        step("own end")

    @app.worker_lifespan
    def workers():
        step("worker")
        yield

    answers, _ = serve(wrap(Starlette(lifespan=own), app))
    assert (types(answers), taken) == (expected, steps)
    assert f"OSError: {culprit} broke" in answers[-1]["message"]


@sqlite_only
def test_a_server_without_lifespan_events_is_noticed_once(app, caplog):
    application = wrap(returns, app)
    for _ in range(2):
        anyio.run(application, {"type": "http"}, None, None)
    assert ["no lifespan events" in message for message in caplog.messages] == [True]


def test_the_server_starts_while_the_store_refuses_connections(caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        app = liteq.App(f"postgresql://nobody@127.0.0.1:{deaf.getsockname()[1]}/none")

        async def during():
            await anyio.to_thread.run_sync(wait_for, lambda: "keep trying" in caplog.text)

        assert types(serve(Starlette(lifespan=lifespan(app)), during)[0]) == CLEAN


def test_the_server_starts_while_the_store_hangs_and_jobs_run_once_it_is_back(postgres_dsn):
    with Proxy(postgres_dsn) as proxy:
        app = liteq.App(f"{proxy.dsn}{'&' if '?' in proxy.dsn else '?'}connect_timeout=3600")

        @app.task
        def ping():
            return "pong"

        async def during():
            proxy.resume()
            assert await (await ping.aenqueue()).aresult(timeout=30) == "pong"

        proxy.stall()
        assert types(serve(Starlette(lifespan=lifespan(app)), during)[0]) == CLEAN
        app.close()


@sqlite_only
def test_a_fixed_slot_is_refused_under_gunicorn_only(app, monkeypatch):
    monkeypatch.setenv("LITEQ_WORKER_INDEX", "1")
    monkeypatch.setenv("LITEQ_WORKER_COUNT", "2")
    assert types(serve(wrap(returns, app))[0]) == CLEAN
    monkeypatch.setenv("SERVER_SOFTWARE", "gunicorn/27.0.1")
    [answer], _ = serve(wrap(returns, app))
    assert answer["type"] == "lifespan.startup.failed"
    assert "Unset them" in answer["message"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: lifespan("myapp:jobs"), "Give the liteq.App itself"),
        (lambda: lifespan(liteq.App(), queue="mail"), "Did you mean 'queues'"),
        (lambda: lifespan(liteq.App(), loop="trio"), "the server's own loop"),
        (lambda: lifespan(liteq.App(), returns), "one with a `yield`"),
        (lambda: wrap(liteq.App(), returns), "Give the liteq.App itself"),
        (lambda: wrap("myapp:app", liteq.App()), "an ASGI application first"),
    ],
)
def test_bad_arguments_fail_at_import(mistake, message):
    with pytest.raises(liteq.ConfigError, match=message):
        mistake()
