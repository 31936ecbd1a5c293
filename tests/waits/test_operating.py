"""What an operator sees of waits."""

import re
import shlex

import pytest

import liteq
from liteq import current_job
from tests.support.helpers import sqlite_only, wait_for
from tests.support.operating import cli, cli_json
from tests.support.pages import press, text_of, visit
from tests.support.shop import ODD_TEXT
from tests.support.workers import quiet_worker

DAY = 86400


@pytest.fixture
def publish(app, square):
    @app.task(name="publish")
    def publish(signal="approval"):
        job = current_job()
        job.progress(1, 3, ODD_TEXT)
        job.gather("render", [square.prepare(2), square.using(delay=DAY).prepare(3)])
        verdict = job.receive(signal, timeout=3 * DAY)
        job.sleep("embargo", DAY)
        return verdict

    return publish


def why(app, job):
    return app.admin.explain(job)[0]


def test_each_wait_is_explained_and_its_remedy_works(app, publish, worker, dsn):
    job = publish.enqueue("-it's ok")
    worker.drain()
    reason = why(app, job)
    assert reason.cause == "children"
    assert re.search(r"'render' since \d{4}-.* It has 2 children: 1 waiting, 1 done", reason.text)
    assert [action.subject for action in reason.actions] == [job.id + 2]
    worker.pass_time(DAY + 1)
    worker.drain()

    assert "so this one is kept for later" in cli("signal", job.id, "aproval", "--dsn", dsn)
    worker.drain()
    worker.move_clock(DAY)
    reason = why(app, job)
    assert reason.cause == "signal"
    assert re.search(r"for 1d\. It gives up at .*, in 2d\. .*other names: 'aproval'", reason.text)
    worker.move_clock(-DAY)
    cli(*shlex.split(re.search("`liteq (.*)`", reason.advice)[1]), '{"by": "ann"}')
    worker.drain()

    reason = why(app, job)
    assert (reason.cause, reason.actions) == ("sleep", ())
    assert re.search(r"'embargo' since .* It wakes at .*, in 1d", reason.text)
    worker.pass_time(DAY + 1)
    worker.drain()
    assert job.result(0) == {"by": "ann"}
    assert "is done, so it takes no signal" in cli("signal", job.id, "x", "--dsn", dsn, status=1)


@sqlite_only
@pytest.mark.anyio
async def test_show_and_the_page_have_children_sleeps_and_signals(app, publish, worker, dsn):
    job = publish.enqueue()
    for _ in range(2):
        cli("signal", job.id, "approval", ODD_TEXT, "--key", "once", "--dsn", dsn)
    job.signal("spare")
    for _ in range(3):
        worker.drain()
        worker.pass_time(DAY + 1)
    found = cli_json("show", job.id, "--dsn", dsn)
    assert found["children"] == {"done": 2}
    assert [(event["kind"], event["name"]) for event in found["timeline"]] == [
        ("enqueued", None),
        ("signal", "spare (not taken)"),
        ("waiting", "in gather('render')"),
        ("gathered", "render"),
        ("signal", "approval"),
        ("waiting", "in sleep('embargo')"),
        ("started", "attempt 1"),
        ("woke", "embargo"),
        ("done", None),
    ]
    shown = cli("show", job.id, "--dsn", dsn)
    assert "\x1b" not in shown
    async with visit(app) as client:
        page = await client.get(f"/jobs/{job.id}")
        assert "<b id=odd>" not in page.text
        for text in (shown, text_of(page)):
            for part in ("2 children: 2 done", "1 of 3: <b id=odd>", "woke embargo", "approval"):
                assert part in text
        child = await client.get(f"/jobs/{job.id + 1}")
        assert "2 children" in text_of(await press(client, child, f"job {job.id}"))


def test_a_cancel_and_a_purge_are_foreseen_for_the_whole_tree(publish, worker):
    job, reports = publish.enqueue(), worker.store.reports
    worker.drain()
    assert reports.effect("cancel", [job.id]).dependants == [job.id + 2]
    job.cancel()
    assert reports.effect("purge", [job.id + 1, job.id + 2]).changed == []
    assert len(reports.effect("purge", [job.id, job.id + 1, job.id + 2]).changed) == 3


def test_a_worker_that_is_full_of_waits_for_results_says_so(app, square, dsn, caplog):
    @app.task
    def nested(n):
        return square.enqueue(n).result(60)

    @app.task
    async def anested(n):
        return await (await square.aenqueue(n)).aresult(60)

    jobs = [nested.enqueue(2), anested.enqueue(3)]
    with quiet_worker(app, concurrency=2):
        wait_for(lambda: "all 2 of this worker's slots" in caplog.text)
        assert "gather" in caplog.text
        _, reason = app.admin.explain(jobs[0])
        assert reason.cause == "result"
        stuck = why(app, reason.actions[0].subject)
        assert (stuck.cause, "gather" in stuck.advice) == ("result", True)
        assert re.search(
            r"(?s)2 of worker .* result\(\).*gather", cli("doctor", "--dsn", dsn, status=1)
        )
        liteq.Worker(app).run(burst=True)
        assert [job.result(30) for job in jobs] == [4, 9]
        assert "result()" not in cli("doctor", "--dsn", dsn)
        assert app._core.store.waits.history(jobs[0].id) == ({}, [])
