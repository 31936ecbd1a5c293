"""The dashboard over HTTP, mounted in an ASGI and in a WSGI application."""

import base64
import random
import re
import zlib
from threading import Event

import anyio
import flask
import httpx
import pytest
from werkzeug.middleware.dispatcher import DispatcherMiddleware

import liteq
from liteq._admin import bulk
from liteq._store.sql import search
from liteq.contrib.web import _counted, _throttle, dashboard, wsgi_dashboard
from liteq.contrib.web._charts import charts
from tests.support.helpers import sqlite_only, wait_for
from tests.support.operating import opened
from tests.support.pages import LOGIN, ROOT, client_of, fields_of, press, submit, text_of, visit
from tests.support.shop import stock, working

pytestmark = pytest.mark.anyio


@pytest.fixture
def fail(app):
    return app.task(name="fail", retries=0)(lambda: 1 / 0)


def doomed(fail, queue, count):
    return [fail.using(queue=queue).enqueue() for _ in range(count)]


async def test_every_link_stays_under_the_prefix_and_works(app):
    stock(app)
    app.pause("mail")
    app.every(3600, name="sweep")(lambda: None)
    seen, queue = set(), {"/ops/"}
    with working(app):
        async with visit(app) as client:
            while queue:
                seen.add(path := queue.pop())
                response = await client.get(f"http://localhost{path}")
                assert response.status_code == 200, path
                assert "default-src 'none'" in response.headers["content-security-policy"]
                assert not re.search("<b id=odd|\x1b|\u202e", response.text), path
                links = re.findall(r'(?:href|src)="([^"]*)"', response.text)
                assert all(link.startswith("/ops/") for link in links), path
                queue |= {link.replace("&amp;", "&") for link in links} - seen
    assert {"/ops/jobs/3", "/ops/doctor", "/ops/confirm/purge?back=%2Fdead&state=dead"} <= seen
    assert app.counts()["dead"] == 3


async def test_changes(app):
    j = stock(app)
    app.every(3600, name="sweep")(lambda: None)
    async with visit(app) as client:
        assert "Cancelled job" in (await submit(client, f"/jobs/{j.ready.id}/cancel")).text
        assert "Cancelled job" not in (await client.get("/")).text
        assert "Nothing changed" in (await submit(client, f"/jobs/{j.done.id}/retry")).text
        assert (await submit(client, f"/jobs/{j.lost.id}/purge")).url == f"{ROOT}/jobs"
        assert "Retried 2 jobs" in (await submit(client, "/bulk/retry", error="ValueError")).text

        question = (await client.get("/confirm/cancel?queue=mail")).text
        assert "Cancel 1 job?" in question
        newcomer = app.ref("greet").enqueue("Ed")
        form = fields_of(question)
        assert "Cancelled 1 job" in (await client.post("/bulk/cancel", data=form)).text
        assert (j.waiting.info().state, newcomer.info().state) == ("cancelled", "ready")

        for action, paused in [("pause", True), ("resume", False)]:
            await submit(client, f"/queues/{action}", name="a/b & c")
            await submit(client, f"/schedules/{action}", name="sweep")
            assert any(queue.paused for queue in app.admin.status().queues) is paused
            assert app.admin.schedules()[0].paused is paused


@pytest.mark.parametrize("action", ["purge", "retry"])
async def test_a_confirmed_change_keeps_to_the_jobs_that_were_counted(app, fail, action):
    older, counted = doomed(fail, "later", 4), doomed(fail, "now", 3)
    liteq.Worker(app, queues=["now"]).run(burst=True)
    async with visit(app) as first, visit(app) as second:
        question = (await first.get(f"/confirm/{action}?state=dead")).text
        assert f"{action.capitalize()} 3 jobs?" in question
        liteq.Worker(app).run(burst=True)
        counted[0].retry()
        counted[0].cancel()
        second.cookies = first.cookies
        answer = (await second.post(f"/bulk/{action}", data=fields_of(question))).text
    assert f"{bulk.PAST[action]} 2 jobs. Skipped 1: a job that has stopped matching" in answer
    assert [job.info().state for job in (*older, counted[0])] == ["dead"] * 4 + ["cancelled"]
    assert app.counts()["dead"] == 4


async def test_a_confirmed_cancel_spares_an_older_job_that_became_ready(app):
    older, counted = app.ref("t").using(delay=3600).enqueue(), app.ref("t").enqueue()
    async with visit(app) as client:
        question = (await client.get("/confirm/cancel?state=ready")).text
        older.retry()
        await client.post("/bulk/cancel", data=fields_of(question))
    assert (older.info().state, counted.info().state) == ("ready", "cancelled")


@sqlite_only
async def test_more_jobs_than_a_confirmation_holds_are_taken_in_parts(app, monkeypatch):
    monkeypatch.setattr(_counted, "MOST", 3)
    jobs = [app.ref("t").enqueue() for _ in range(5)]
    async with visit(app) as client:
        question = (await client.get("/confirm/cancel?state=ready")).text
        assert "Cancel 3 jobs?" in question
        assert "5 match" in question
        await client.post("/bulk/cancel", data=fields_of(question))
    assert [job.info().state for job in jobs] == ["ready"] * 2 + ["cancelled"] * 3


@sqlite_only
async def test_a_long_list_of_jobs_is_read_and_a_damaged_one_changes_nothing(app):
    job = app.ref("t").enqueue()
    listed = _counted.pack([job.id, *sorted(random.Random(1).sample(range(2, 10**9), 10_000))])
    too_many = base64.urlsafe_b64encode(zlib.compress(bytes(8 * _counted.MOST + 8))).decode()
    async with visit(app) as client:
        for damaged in (listed[:-8], listed[1:], "é", too_many, _counted.pack([2**63])):
            answer = await submit(client, "/bulk/cancel", state="ready", counted=damaged)
            assert (answer.status_code, "reload the page" in answer.text) == (400, True)
        assert job.info().state == "ready"
        assert len(listed) > 16_384
        answer = await submit(client, "/bulk/cancel", state="ready", counted=listed)
        assert "Cancelled 1 job. Skipped 10,000" in answer.text


async def test_run_now_does_not_revive_a_job_that_was_cancelled_since(app):
    job = app.ref("t").using(delay=3600).enqueue()
    async with visit(app) as client:
        form = fields_of((await client.get(f"/jobs/{job.id}")).text)
        job.cancel()
        assert "Nothing changed" in (await client.post(f"/jobs/{job.id}/retry", data=form)).text
    assert job.info().state == "cancelled"


async def test_paging_and_charts(app):
    task = app.task(name="t", retries=0)(lambda n: 1 / n)
    app.enqueue_many(task.prepare(n) for n in range(52))
    liteq.Worker(app).run(burst=True)
    async with visit(app) as client:
        first = (await client.get("/jobs?state=done&queue=")).text
        assert 'rel="next" href="/ops/jobs?before=3&amp;state=done"' in first
        second = (await client.get("/jobs?before=3&state=done")).text
        assert re.findall(r">#(\d+)<", second) == ["2"]
        assert 'rel="next"' not in second

    store = app._core.store
    assert [chart.figure for chart in charts(store, 600, store.now())[:2]] == ["51", "1"]
    store.database.clock_offset = 1800
    assert charts(store, 600, store.now())[0].figure == "0"
    bars = charts(store, 3600, store.now())[0].bars
    assert {at for at, bar in enumerate(bars) if bar.height} in ({29}, {28}, {28, 29})


@sqlite_only
async def test_bad_requests_get_a_page_that_says_why(app, tmp_path):
    async with visit(app) as client:
        for path, status, advice in [
            ("/jobs/999", 404, "There is no job 999"),
            ("/jobs/abc", 400, "whole number"),
            (f"/jobs/{'9' * 19}", 400, "is not a job"),
            ("/jobs?state=ded", 400, "Did you mean"),
            ("/jobs?queue=%00", 400, "printable"),
            ("/?range=1y", 400, "Choose from"),
            ("/confirm/purge", 400, "Say which jobs"),
            ("/confirm/shred?state=dead", 404, "Nothing here"),
            ("/nowhere", 404, "Nothing here"),
            ("/bulk/purge?state=dead", 405, "Method Not Allowed"),
        ]:
            response = await client.get(path)
            assert (response.status_code, advice in response.text) == (status, True), path
        assert (await submit(client, "/bulk/purge", before="99")).status_code == 400
        assert (await submit(client, "/queues/pause", name="x" * 20_000)).status_code == 413
    async with visit(liteq.App(tmp_path / "missing.db", migrate=False)) as client:
        assert (await client.get("/")).status_code == 503


@sqlite_only
async def test_a_change_needs_our_own_form(app):
    job = app.ref("t").enqueue()
    path = f"/jobs/{job.id}/cancel"
    async with visit(app) as client:
        refused = [
            await client.post(path),
            await submit(client, path, csrf=""),
            await submit(client, path, csrf="0" * 32),
            await submit(client, path, {"Origin": "http://localhost:9"}),
            await submit(client, path, {"Sec-Fetch-Site": "same-site"}),
        ]
        async with visit(app, read_only=True) as onlooker:
            refused.append(await submit(onlooker, path))
            for page in ("/", f"/jobs/{job.id}", "/jobs?state=ready"):
                assert not re.search('method="post"|/confirm/', (await onlooker.get(page)).text)
        assert [response.status_code for response in refused] == [403] * 6
        assert job.info().state == "ready"
        await submit(client, path, {"Origin": "http://localhost"})
    assert job.info().state == "cancelled"


@sqlite_only
async def test_who_is_admitted(app):
    async def status(headers=None, **options):
        async with visit(app, **options) as client:
            return (await client.get("/workers", headers=headers)).status_code

    async def is_staff(request):
        return request.headers.get("x-role") == "staff"

    assert await status(auth=None) == await status(auth=("anyone", "sesame")) == 401
    assert await status({"Authorization": "Basic ?a"}, auth=None) == 401
    assert await status({"X-Role": "staff"}, authorize=is_staff) == 200
    assert await status(authorize=is_staff) == await status(authorize=lambda _: "no") == 403
    assert await status(authorize=lambda _: True, password="another") == 401
    for host, expected in [
        ("OPS.example.com:8443", 200),
        ("[::1]:8765", 200),
        ("127.0.0.1", 200),
        ("example.com", 400),
        ("localhost.example.com", 400),
        ("", 400),
    ]:
        assert await status({"Host": host}, allowed_hosts=["ops.example.com"]) == expected, host


@pytest.mark.parametrize("mount", [dashboard, wsgi_dashboard])
def test_a_mount_needs_authentication(mount):
    for options, complaint in [
        ({}, "needs authentication"),
        ({"password": None, "read_only": True}, "needs authentication"),
        ({"password": ""}, "is empty"),
        ({"authorize": True}, "not a function"),
        ({"pasword": "x"}, "Did you mean 'password'"),
        ({"password": "x", "allowed_hosts": ["*"]}, "wildcard"),
    ]:
        with pytest.raises(liteq.ConfigError, match=complaint):
            mount(liteq.App(), **options)


@sqlite_only
def test_mounted_in_flask(app):
    job = app.ref("t").enqueue()
    host = flask.Flask("host")
    mounts = {"/ops": wsgi_dashboard(app, password=LOGIN[1])}
    host.wsgi_app = DispatcherMiddleware(host.wsgi_app, mounts)
    with httpx.Client(transport=httpx.WSGITransport(host), follow_redirects=True) as client:
        assert client.get(ROOT).status_code == 401
        client.auth = LOGIN
        assert 'href="/ops/static/style.css"' in client.get(ROOT).text
        form = {"csrf": client.cookies["liteq_csrf"]}
        assert "Cancelled job" in client.post(f"{ROOT}/jobs/{job.id}/cancel", data=form).text
    assert job.info().state == "cancelled"


@sqlite_only
async def test_an_action_returns_to_the_range_or_the_filter_that_was_shown(app, fail):
    first, *_ = doomed(fail, "mail", 3)
    liteq.Worker(app).run(burst=True)
    async with visit(app) as client:
        answer = await press(client, await client.get("/?range=6h"), "Pause")
        assert (answer.url, "Paused the queue" in answer.text) == (f"{ROOT}/?range=6h", True)

        listing = await client.get("/jobs?state=dead&queue=mail")
        question = await press(client, await press(client, listing, f"#{first.id}"), "Purge…")
        assert (await press(client, question, "Purge")).url == listing.url
        question = await press(client, listing, "Retry all…")
        assert (await press(client, question, "Retry")).url == listing.url

        for elsewhere in ("//example.com", "https://example.com", "/\\example.com", "/\r\n"):
            answer = await submit(client, "/queues/resume", name="mail", back=elsewhere)
            assert answer.url == f"{ROOT}/queues"


async def test_a_schedule_that_must_not_overlap_asks_before_a_second_run(app):
    app.every(604800, name="weekly")(lambda: None)
    app.every(90, name="free", overlap="allow")(lambda: None)
    async with visit(app) as client:
        for _ in range(2):
            await submit(client, "/schedules/run", name="free")
            question = await submit(client, "/schedules/run", name="weekly")
        assert "Run weekly a second time?" in question.text
        assert app.counts()["ready"] == 3
        assert "Enqueued a run of weekly" in (await press(client, question, "Run anyway")).text
        assert app.counts()["ready"] == 4

        with liteq.Worker(app):
            wait_for(lambda: all(schedule.live for schedule in app.admin.schedules()))
            page = text_of(await client.get("/schedules"))
            [next_at, *_] = app.admin.schedules()[1].next_firings
    assert f"every 7 days {next_at:%a %Y-%m-%d %H:%M:%S} UTC" in page
    assert "every 1 minute 30 seconds" in page


@sqlite_only
async def test_no_action_leads_to_the_page_of_a_job_that_is_not_kept(app):
    app.every(3600, name="sweep", keep=0)(lambda: None)
    async with visit(app) as client:
        answer = await submit(client, "/schedules/run", name="sweep")
        assert (answer.url, "as job 1" in answer.text) == (f"{ROOT}/schedules", True)
        app.job(1).cancel()
        assert (await press(client, await client.get("/jobs/1"), "Retry")).url == f"{ROOT}/jobs"


@sqlite_only
async def test_wrong_passwords_are_throttled(app, monkeypatch, caplog):
    clock = [0.0]
    monkeypatch.setattr(_throttle, "monotonic", lambda: clock[0])
    site = dashboard(app, password=LOGIN[1])

    async def status(password, address="2001:db8::1"):
        async with client_of(site, password and ("ops", password), address) as client:
            return (await client.get("/static/icon.svg")).status_code

    async with client_of(site, address="2001:db8::1") as operator:
        await operator.get("/workers")
        await operator.get("/workers")
        # Neither a first request nor an old password that is sent again and again is guessing.
        assert {await status(password) for password in [None, "old"] * 12} == {401}
        guesses = [await status(f"guess {n}", f"2001:db8::{n}") for n in range(11)]
        assert guesses == [401] * 9 + [429] * 2
        assert "10 wrong passwords" in caplog.text
        assert await status(LOGIN[1]) == 429
        assert await status(LOGIN[1], "192.0.2.1") == 200
        assert (await operator.get("/workers")).status_code == 200
    clock[0] = 59
    async with client_of(site, address="2001:db8::1") as newcomer:
        assert (await newcomer.get("/")).headers["retry-after"] == "1"
    clock[0] = 61
    assert await status(LOGIN[1]) == 200


async def test_slow_searches_hold_up_no_job(app, monkeypatch):
    """More of them than there are threads for async calls, or connections in the pool."""
    searching, release, real = Event(), Event(), search.jobs

    def slow(tx, where, *others):
        if where.searches:
            tx.run("SELECT count(*) FROM liteq_jobs")
            searching.set()
            release.wait()
        return real(tx, where, *others)

    @app.task(name="t")
    async def t():
        return await liteq.current_job().astep("one", lambda: 1)

    monkeypatch.setattr(search, "jobs", slow)
    async with liteq.Worker(app), visit(app) as client, anyio.create_task_group() as group:
        try:
            for _ in range(20):
                group.start_soon(client.get, "/jobs?containing=x")
            await anyio.to_thread.run_sync(searching.wait)
            await anyio.wait_all_tasks_blocked()
            with anyio.fail_after(30):
                assert await (await t.aenqueue()).aresult() == 1
        finally:
            release.set()


@sqlite_only
async def test_a_new_store_shows_how_to_begin(app, empty_postgres):
    async with visit(app) as client:
        assert "This store has no jobs yet" in (await client.get("/")).text
        app.ref("t").enqueue()
        assert "no jobs yet" not in (await client.get("/")).text
    with opened(empty_postgres) as unmade:
        async with visit(unmade) as client:
            assert "liteq migrate --dsn" in text_of(await client.get("/"))
