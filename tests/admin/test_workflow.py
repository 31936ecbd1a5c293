"""Following the work: a job's relatives, its timeline, and what a change would do to them."""

import re
import shlex
from types import SimpleNamespace

import pytest

import liteq
from liteq._admin.workflow import PER_PAGE
from tests.support.helpers import sqlite_only
from tests.support.manual_worker import states
from tests.support.operating import cli
from tests.support.pages import press, text_of, visit
from tests.support.shop import reaches, working

pytestmark = pytest.mark.anyio


@pytest.fixture
def flow(app):
    """A diamond with a tail, and a job that follows `top` regardless. Those in `broken` die."""
    broken = set()

    @app.task(name="t", retries=0)
    def t(name):
        assert name not in broken

    top = t.enqueue("top")
    left, right = (t.using(after=top).enqueue(name) for name in ("left", "right"))
    join = t.using(after=[left, right]).enqueue("join")
    tail = t.using(after=join).enqueue("tail")
    tidy = t.using(after=top, regardless=True).enqueue("tidy")
    return SimpleNamespace(**locals(), run=lambda: liteq.Worker(app).run(burst=True))


def drawn(workflow):
    return [(job.id, job.generation, job.state, job.parents) for job in workflow.jobs]


async def test_relatives_are_shown_before_and_after_they_run(app, dsn, flow):
    top, left, right, join, tail = 1, 2, 3, 4, 5
    assert drawn(app.admin.workflow(left)) == [
        (top, -1, "ready", ()),
        (left, 0, "waiting", (top,)),
        (join, 1, "waiting", (left,)),
        (tail, 2, "waiting", (join,)),
    ]
    flow.broken.add("right")
    flow.run()
    around = await app.admin.aworkflow(top)
    assert around.dependants == {"done": 2, "dead": 1}
    assert drawn(around)[-1] == (join, 2, "cancelled", (left, right))
    assert app.admin.workflow(tail).parents == {"cancelled": 1}
    assert "     └─ 4 t (cancelled), after 2, 3\n" in cli("show", top, "--dsn", dsn)
    async with visit(app) as client:
        page = await client.get(f"/jobs/{top}")
    assert "3 dependants: 2 done, 1 dead" in text_of(page)
    assert (page.text.count("<foreignObject"), page.text.count("<path")) == (5, 5)


def test_a_job_whose_id_is_part_of_another_has_only_its_own_dependants(app, echo):
    jobs = [echo.enqueue() for _ in range(12)]
    child = echo.using(after=jobs[11], metadata={"parents": [1]}).enqueue()
    liteq.Worker(app).run(burst=True)
    app.admin.purge(ids=[jobs[11]])
    assert app.admin.workflow(jobs[0]).dependants == {}
    assert drawn(app.admin.workflow(child)) == [(12, -1, None, ()), (13, 0, "done", (12,))]


@sqlite_only
async def test_a_large_workflow_is_paged(app, dsn, echo):
    root = echo.enqueue()
    fan = app.enqueue_many(echo.using(after=root).prepare() for _ in range(2 * PER_PAGE + 1))
    join = echo.using(after=fan).enqueue()
    for middle, side in [(root, 1), (join, -1)]:
        pages = [app.admin.workflow(middle, page=page) for page in (1, 2, 3)]
        seen = [job.id for page in pages for job in page.jobs if job.generation == side]
        assert (seen, pages[0].pages) == ([job.id for job in fan], 3)
    assert "This is --page 3 of 3" in cli("show", root.id, "--page", 9, "--dsn", dsn)
    async with visit(app) as client:
        page = await press(client, await client.get(f"/jobs/{root.id}"), "Last")
        assert f"#{fan[-1].id} waiting" in text_of(page)
        assert (await client.get(f"/jobs/{root.id}?page=0")).status_code == 400


def test_the_timeline_has_steps_and_failures_in_order(app, dsn):
    @app.task(name="t", backoff=0)
    def t():
        job = liteq.current_job()
        job.step("fetch", lambda: 1)
        assert job.attempt > 1, "too soon"
        job.step("store", lambda: 2)

    job = t.enqueue()
    with liteq.Worker(app):
        job.result(timeout=30)
    events = app.admin.timeline(job)
    assert [(event.kind, event.name) for event in events] == [
        *(("enqueued", None), ("step", "fetch"), ("failed", "attempt 1")),
        *(("started", "attempt 2"), ("step", "store"), ("done", None)),
    ]
    assert events[2].detail.startswith("AssertionError: too soon")
    assert "step store = 2" in cli("show", job.id, "--dsn", dsn)


async def test_a_cancel_counts_its_cascade(app, flow):
    async with visit(app) as client:
        question = await client.get("/confirm/cancel?state=ready")
        assert "Cancel 5 jobs?" in question.text
        # The button on the job's own page asks too.
        question = await press(client, await client.get(f"/jobs/{flow.top.id}"), "Cancel")
        assert "Cancel 5 jobs?" in question.text
        assert app.counts()["cancelled"] == 0
        answer = await press(client, question, "Cancel")
    assert "Cancelled 1 job, and with that 4 dependants." in answer.text
    flow.run()
    assert (app.counts()["cancelled"], flow.tidy.info().state) == (5, "done")


def test_no_job_is_counted_twice_in_a_cascade(app, flow):
    changes = app.admin.cancel(ids=[flow.left, flow.right, flow.tail])
    assert (changes.changed, changes.cascade) == (3, 1)


async def test_a_confirmation_leaves_out_what_cannot_change(app, flow):
    flow.broken.add("right")
    flow.run()
    flow.t.using(after=flow.t.using(delay=3600).enqueue("later")).enqueue("blocked")
    async with visit(app) as client:
        for query, question, answer in [
            ("purge?state=done", "Purge 1 job?", "Purged 1 job."),
            ("retry?state=waiting", "Retry 1 job?", "Retried 1 job."),
        ]:
            page = await client.get(f"/confirm/{query}")
            assert question in page.text
            assert "will be left alone" in page.text
            assert f"{answer}</p>" in (await press(client, page, question[:5])).text


async def test_a_retry_offers_what_the_death_cancelled(app, flow):
    flow.broken.add("top")
    flow.tail.cancel()  # On purpose, so it is not offered.
    flow.run()
    flow.broken.clear()
    async with visit(app) as client:
        question = await client.get("/confirm/retry?state=dead")
        assert "3 dependants were cancelled" in text_of(question)
        assert "Retried 4 jobs." in (await press(client, question, "Retry all 4")).text
    flow.run()
    assert states(flow.top, flow.join, flow.tail) == ["done", "done", "cancelled"]


async def test_the_offer_outlasts_a_retry_of_the_parent_alone(app, flow):
    flow.broken.update({"left", "right"})
    flow.run()
    flow.broken.clear()
    # The other parent would cancel them again.
    assert app.admin.retry(ids=[flow.left], with_dependants=True).changed == 1
    assert app.admin.retry(ids=[flow.right]).changed == 1
    flow.run()
    async with visit(app) as client:
        page = await client.get(f"/jobs/{flow.right.id}")
        question = await press(client, page, "Retry the 2 jobs that it cancelled")
        assert "Retried 2 jobs." in (await press(client, question, "Retry")).text
    flow.run()
    assert app.counts()["done"] == 6


def test_the_commands_count_a_cascade_and_offer_a_way_on(app, dsn, flow):
    def follow_the_offer(*args):
        [command] = re.findall("`liteq (.*)`", cli("retry", *args, "--dsn", dsn))
        return cli(*shlex.split(command))

    refusal = cli("cancel", "--state", "ready", "--dsn", dsn, status=1)
    assert re.search("cancel 1 ready job in .*, and 4 dependants", refusal)
    flow.broken.add("top")
    flow.run()
    # The parent dies again, and takes the same jobs with it.
    assert follow_the_offer("--state", "dead", "--yes") == "Retried 4 jobs.\n"
    flow.run()
    flow.broken.clear()
    assert follow_the_offer(flow.tail.id) == "Retried 4 jobs.\n"
    flow.run()
    assert app.counts()["done"] == 6


async def test_a_pending_cancel_is_visible(app, dsn):
    with working(app) as hold:
        job = reaches(hold.enqueue(), "running")
        async with visit(app) as client:
            page = await press(client, await client.get(f"/jobs/{job.id}"), "Cancel")
            assert f"Asked job {job.id} to stop" in page.text
            assert ">Cancel</button>" not in page.text
            for shown in (page.text, (await client.get("/jobs")).text, cli("jobs", "--dsn", dsn)):
                assert "cancelling" in shown
        assert job.info().cancelling
        assert [reason.cause for reason in app.admin.explain(job)] == ["cancelling", "running"]
    assert not reaches(job, "cancelled").info().cancelling


async def test_a_retry_counts_the_children_that_it_revives(app, dsn, worker, echo):
    @app.task(name="tree")
    def tree(depth):
        child = tree.prepare(depth - 1) if depth else echo.using(delay=3600).prepare(1)
        liteq.current_job().gather("all", [child, child])

    top = tree.enqueue(1)
    worker.drain()
    top.cancel()
    asking = ("retry", "--task", "tree", "--containing", "1", "--state", "cancelled", "--dsn", dsn)
    assert ", and 6 related jobs" in cli(*asking, status=1)
    async with visit(app) as client:
        question = await press(client, await client.get(f"/jobs/{top.id}"), "Retry")
        assert "Retry 7 jobs?" in text_of(question)
        answer = await press(client, question, "Retry")
    assert "Retried 1 job, and with that 6 gathered jobs." in text_of(answer)
    assert app.counts()["cancelled"] == 0


async def test_a_retry_does_not_count_a_job_that_sleeps(app, worker, echo):
    app.task(name="nap")(lambda: liteq.current_job().sleep("nap", 3600)).enqueue()
    echo.using(delay=3600).enqueue(1)
    worker.drain()
    async with visit(app) as client:
        question = await client.get("/confirm/retry?state=waiting")
        assert "Retry 1 job?" in text_of(question)
        assert "Retried 1 job." in text_of(await press(client, question, "Retry"))


async def test_every_child_can_be_reached(app, dsn, worker, echo):
    children = [echo.prepare(n) for n in range(PER_PAGE + 2)]
    job = app.task(name="all")(lambda: liteq.current_job().gather("all", children)).enqueue()
    worker.drain()
    command = re.search("and 2 more: liteq (.*)", cli("show", job.id, "--dsn", dsn))[1]
    assert cli(*shlex.split(command), "--count").strip() == str(len(children))
    async with visit(app) as client:
        page = await press(client, await client.get(f"/jobs/{job.id}"), "List them all")
    assert f"{len(children)} jobs" in text_of(page)
