"""Finding a job by anything that is known of it, from Python, the command and the page alike."""

import re
from datetime import date
from urllib.parse import urlencode

import pytest

import liteq
from liteq._model.reports import JobFilter
from liteq._store.sql import search
from tests.support.helpers import sqlite_only
from tests.support.operating import cli, cli_json
from tests.support.pages import text_of, visit
from tests.support.sql import sql
from tests.support.workers import burst

pytestmark = pytest.mark.anyio


@pytest.fixture
def shop(app):
    """Jobs by a letter each."""

    @app.task(name="shop.billing.charge", retries=0)
    def charge(customer: int, note: str = "", day: date | None = None):
        if note == "declined":
            raise ValueError("card 9 was declined")

    jobs = {
        "a": charge.using(tags=["customer:4711", "eu"]).enqueue(customer=4711),
        "b": charge.using(tags="customer:4711").enqueue(4711, "declined"),
        "c": charge.using(tags=["customer:47110", "eu"]).enqueue(customer=47110),
    }
    burst(app)
    later = charge.using(delay=3600)
    jobs["d"] = later.using(unique_key="monthly", after=jobs["a"]).enqueue(1, "two  spaces")
    jobs["e"] = charge.using(metadata={"plan": "pro", "seats": 5}).enqueue(2, "全角\u3000space")
    jobs["f"] = app.ref("mail.send").using(queue="mail").enqueue(day=date(2030, 1, 31))
    return jobs


@pytest.mark.parametrize(
    ("where", "letters"),
    [
        ({"tag": "customer:4711"}, "ba"),
        ({"tag": " customer:4711 "}, "ba"),
        ({"tag": "customer:471"}, ""),
        ({"tag": ["eu", "customer:4711"]}, "a"),
        ({"tag": "customer:4711", "state": "dead"}, "b"),
        ({"state": ["dead", "waiting"]}, "db"),
        ({"task": "charge"}, "edcba"),
        ({"task": "billing.charge", "state": "done"}, "ca"),
        ({"task": "harge"}, ""),
        ({"task": " mail.send "}, "f"),
        ({"queue": "mail "}, "f"),
        ({"unique_key": "monthly"}, "d"),
        ({"parent": "a"}, "d"),
        ({"metadata": {"plan": "pro"}}, "e"),
        ({"metadata": {"seats": "5"}}, "e"),
        ({"metadata": {"plan": "p"}}, ""),
        ({"containing": "customer=4711"}, "a"),
        ({"containing": " customer = 4711 "}, "a"),
        ({"containing": "4711"}, "ba"),
        ({"containing": "two spaces"}, "d"),
        ({"containing": "全角\u3000space"}, "e"),
        ({"containing": "%"}, ""),
        ({"error": "ValueError"}, "b"),
        ({"error": "ValueError: card 9 was declined"}, "b"),
        ({"error_containing": "card 9"}, "b"),
    ],
    ids=str,
)
async def test_every_way_in_finds_the_same_jobs(app, dsn, shop, where, letters):
    wanted = [shop[letter].id for letter in letters]
    where = where | {"parent": shop[where["parent"]].id} if "parent" in where else where
    assert [job.id for job in app.admin.jobs(**where)] == wanted
    assert [job.id for job in app.admin.jobs(order="oldest", **where)] == wanted[::-1]
    assert app.admin.count(**where) == len(wanted)

    typed = []
    for name, value in where.items():
        items = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
        typed += [(name, item) for item in (items if isinstance(items, list) else [items])]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in typed]
    assert [job["id"] for job in cli_json("jobs", "--dsn", dsn, *flags)] == wanted
    assert cli("jobs", "--dsn", dsn, "--count", *flags) == f"{len(wanted)}\n"

    async with visit(app) as client:
        page = await client.get(f"/jobs?{urlencode(typed)}")
    if isinstance(where.get("tag"), list):
        assert (page.status_code, "one tag" in page.text) == (400, True)
    else:
        assert [int(number) for number in re.findall(r">#(\d+)</a>", page.text)] == wanted


def test_whatever_a_row_shows_finds_its_job(app, shop):
    for job in app.admin.jobs():
        for piece in (job.arguments, *job.arguments.split(", ")):
            assert job.id in [found.id for found in app.admin.jobs(containing=piece)], piece


@pytest.mark.parametrize("where", [{"tag": "odd"}, {"containing": "odd"}, {}], ids=str)
def test_pages_in_either_order_leave_nothing_out(app, echo, monkeypatch, where):
    monkeypatch.setattr(search, "_LONGEST_STRIDE", 4)
    words = ["odd", "even"] * 10
    jobs = app.enqueue_many(echo.using(tags=word).prepare(word) for word in words)
    wanted = [job.id for job in (jobs[::2] if where else jobs)]
    for order, bound in (("oldest", "above"), ("newest", "before")):
        seen = [job.id for job in app.admin.jobs(limit=3, order=order, **where)]
        while page := app.admin.jobs(limit=3, order=order, **where, **{bound: seen[-1]}):
            seen += [job.id for job in page]
        assert seen == sorted(wanted, reverse=order == "newest")


def test_tags_stay_through_a_death_and_a_retry_and_go_with_the_job(app, dsn, shop):
    assert app.admin.retry(tag="customer:4711").changed == 1
    assert shop["b"].info().tags == ("customer:4711",)
    assert app.admin.cancel(tag="customer:4711").changed == 1
    assert app.admin.purge(tag="customer:47110").changed == 1
    assert app.admin.purge(tag="customer:4711", state="cancelled").changed == 1
    tagged = sql(dsn, "SELECT DISTINCT job FROM liteq_tags WHERE tag >= ' '")
    assert tagged == [(shop["a"].id,)]


def test_a_job_that_is_not_kept_leaves_no_tag(app, dsn):
    app.task(lambda: None, name="t", keep=0).using(tags="gone").enqueue()
    burst(app)
    assert sql(dsn, "SELECT * FROM liteq_tags") == []


@sqlite_only
def test_a_search_by_tag_does_no_more_work_in_a_larger_store(app, echo):
    echo.using(tags="rare").enqueue()

    def work():
        def count_steps(tx):
            steps = []
            tx.connection.set_progress_handler(lambda: bool(steps.append(1)), 1)
            assert len(search.jobs(tx, where, 50, False, False)) == 1
            tx.connection.set_progress_handler(None)
            return len(steps)

        return app._core.store.database.read(count_steps)

    where = JobFilter(tags=("rare",))
    small = work()
    app.enqueue_many(echo.using(tags=f"common:{n % 7}").prepare() for n in range(3000))
    assert work() < 2 * small


@sqlite_only
@pytest.mark.parametrize(
    ("tags", "complaint"),
    [
        ([" a"], "outer spaces"),
        ([""], "tags"),
        ([7], "tags"),
        (map(str, range(101)), "at most 100"),
    ],
)
def test_bad_tags_are_refused(echo, tags, complaint):
    with pytest.raises(liteq.ConfigError, match=complaint):
        echo.using(tags=tags)


@sqlite_only
@pytest.mark.parametrize("option", ["tag", "state", "metadata"])
def test_an_empty_choice_is_not_taken_for_all_jobs(app, echo, option):
    job = echo.enqueue()
    with pytest.raises(liteq.ConfigError, match="is empty"):
        app.admin.cancel(**{option: {} if option == "metadata" else []})
    assert job.info().state == "ready"


async def test_long_arguments_can_be_read_in_full(app, dsn, echo):
    job = echo.enqueue("x" * 9000 + "the end")
    assert "the end" not in job.info().arguments
    assert app.admin.arguments(job) == repr("x" * 9000 + "the end")
    assert "--full" in cli("show", job.id, "--dsn", dsn)
    assert "the end" in cli("show", job.id, "--dsn", dsn, "--full")
    async with visit(app) as client:
        page = await client.get(f"/jobs/{job.id}")
        [link, *_] = re.findall(r'href="/ops(/jobs/\d+/\w+)[^"]*"', page.text)
        assert "the end" in text_of(await client.get(link))


def test_an_error_is_found_as_its_traceback_prints_it(app, worker):
    class Declined(Exception):
        pass

    @app.task(name="charge", retries=0)
    def charge():
        raise Declined("see example.com")

    job = charge.enqueue()
    worker.drain()
    line = job.info().errors[-1].traceback.splitlines()[-1]
    for error in (line, line.partition(":")[0]):
        assert [found.id for found in app.admin.jobs(error=error)] == [job.id]
