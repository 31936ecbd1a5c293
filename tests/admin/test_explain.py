"""Why has my job not run?"""

from threading import Event

import pytest

import liteq
from liteq._admin.words import span
from tests.support.helpers import wait_for
from tests.support.manual_worker import ManualWorker
from tests.support.shop import reaches, stock, working


def why(app, job):
    return {reason.cause: f"{reason.text} {reason.remedy}" for reason in app.admin.explain(job)}


def stranded(app):
    return [(c.level, c.detail) for c in app.admin.doctor() if c.name == "stranded jobs"]


def test_every_obstacle_is_named_with_its_remedy(app):
    j = stock(app)
    assert list(why(app, j.done)) == ["done"]
    assert "KeyError: 'missing'" in why(app, j.lost)["dead"]
    assert f"liteq retry {j.cancelled.id}" in why(app, j.cancelled)["cancelled"]
    assert "liteq worker" in why(app, j.ready)["no_worker"]

    app.pause("mail")
    reasons = why(app, j.waiting)
    assert list(reasons) == ["time", "paused", "no_worker"]
    assert f"liteq retry {j.waiting.id}" in reasons["time"]
    assert "liteq resume mail" in reasons["paused"]

    child = app.ref("greet").using(after=[j.done, j.ready]).enqueue("Ed")
    assert f"job {j.ready.id} (greet), which is ready" in why(app, child)["parent"]


def test_workers_that_would_not_take_the_job(app):
    pinned = app.task(name="pinned", worker=3)(lambda: None)
    with working(app, concurrency=1, queues=["default"]) as hold:
        assert stranded(app) == [("ok", "none")]
        assert "--queues other" in why(app, hold.using(queue="other").enqueue())["queue"]
        assert "Did you mean 'hold'?" in why(app, app.ref("hodl").enqueue())["task"]
        assert "slot 3" in why(app, pinned.enqueue())["pin"]

        assert list(why(app, reaches(hold.enqueue(), "running"))) == ["running"]
        last, urgent = hold.using(priority=-1).enqueue(), hold.using(priority=1).enqueue()
        assert "behind 3 jobs" in why(app, last)["busy"]
        assert "behind" not in why(app, urgent)["busy"]
        assert sorted(stranded(app)) == [
            ("fail", f"1 job cannot start. No live worker {problem}.")
            for problem in (
                "holds slot 3, to which pinned is pinned",
                "on the queue 'default' knows the task 'hodl'",
                "serves the queue 'other'",
            )
        ]


def test_an_isolated_worker(app, monkeypatch):
    monkeypatch.setenv("LITEQ_ISOLATED_WORKERS", "1")
    with working(app) as hold:
        assert list(why(app, hold.enqueue())) == ["isolated"]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.25, "250ms"), (59.7, "1m"), (3599, "59m 59s"), (7199, "2h"), (2 * 86400 - 1, "2d")],
)
def test_a_duration_is_rounded_and_not_cut_off(seconds, text):
    assert span(seconds) == text


def test_a_rate_that_ready_jobs_use_up_names_them_and_no_time(app):
    ping = app.task(name="ping", limit=liteq.Limit(rate="2/s"))(lambda: None)
    first, second, third = (ping.enqueue() for _ in range(3))
    ManualWorker(app).advance()
    holders = f"2 ready. The places are taken by job {first.id}, job {second.id}."
    assert holders in why(app, third)["limit"]


def test_limits_backoff_and_timeouts(app):
    release = Event()
    limit = liteq.Limit(running=1, key=lambda user: user)
    export = app.task(name="export", limit=limit, timeout=0.01)(lambda user: release.wait())
    ping = app.task(name="ping", limit=liteq.Limit(rate="1/hour"))(lambda: None)
    flaky = app.task(name="flaky", backoff=3600)(lambda: 1 / 0)
    with liteq.Worker(app, heartbeat_interval=0.05, stale_after=3600):
        try:
            first = reaches(export.enqueue("ada"), "running")
            held = why(app, export.enqueue("ada"))
            assert "1 at once for the key 'ada', with 1 running" in held["limit"]

            reaches(ping.enqueue(), "done")
            second = ping.enqueue()
            wait_for(lambda: "The rate allows another in" in why(app, second)["limit"])
            assert "1 start per 1h" in why(app, second)["limit"]

            failed = flaky.enqueue()
            assert "after ZeroDivisionError" in wait_for(lambda: why(app, failed).get("time"))
            assert "past its timeout" in wait_for(lambda: why(app, first).get("overdue"))
        finally:
            release.set()


def test_a_killed_worker_is_not_live_though_nobody_has_retired_it(project):
    project.write("jobs.task(name='myapp.stuck')(lambda: wait_at('never'))")
    app, worker = project.app, project.worker("--stale-after", "3600")
    job = reaches(project.enqueue("stuck"), "running")
    assert [w.pid for w in app.admin.status().workers] == [worker.pid]

    app._core.store.database.clock_offset = 7200
    assert app.admin.status().workers == []  # Its lock is held, but it has not reported.
    app._core.store.database.clock_offset = 0

    worker.kill()
    wait_for(lambda: not app.admin.status().workers)
    assert len(app._core.store.workers.all()) == 1
    assert list(why(app, job)) == ["worker_lost"]
    assert list(why(app, project.enqueue("stuck"))) == ["no_worker"]
    assert stranded(app) == [
        ("fail", "1 job cannot start. No worker is running."),
        ("fail", "1 job lost with a dead worker"),
    ]
