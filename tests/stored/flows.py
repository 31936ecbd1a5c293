"""The application of the second pair of dumps, with what schema version 2 added.

Add to it, but keep what old dumps name.
"""

from contextlib import closing
from datetime import timedelta

import liteq
from tests.stored.shop import NOON, echo, flaky, set_clock
from tests.support.sql import sql
from tests.support.workers import burst


def nap():
    liteq.current_job().sleep("embargo", timedelta(hours=2))
    return "awake"


def open_flows(dsn, now, **options):
    app = liteq.App(dsn, **options)
    render, held = app.task(echo, name="echo"), app.task(echo, name="held", queue="held")

    @app.task(name="publish")
    def publish():
        job = liteq.current_job()
        began = job.step("began", echo, job.attempt)
        pages = job.gather("render", [render.prepare(page) for page in ("p1", "p2")])
        return began, pages, job.receive("approval"), job.receive("note")

    @app.task(name="collect")
    def collect():
        return liteq.current_job().gather("parts", [held.prepare(part) for part in (1, 2)])

    app.task(nap, name="nap")
    app.task(echo, name="export", fair=lambda value: value[0])
    by_plan = liteq.Limit(running=lambda value: len(value), key=lambda value: value)
    app.task(echo, name="call", limit=[by_plan, liteq.Limit(rate="100/min", name="partner")])
    app.task(echo, name="index", debounce=600, unique_key=lambda value: value[0])
    app.task(flaky, name="refresh", unique="waiting", backoff=1800)
    app.batched(name="bulk", size=2)(lambda items: [(item, len(items)) for item in items])
    set_clock(app, now)
    return app


def fill(dsn):
    with closing(open_flows(dsn, NOON, migrate=True)) as app:
        app.pause("held")
        waiting = app.ref("publish").using(tags=["doc:7", "eu"]).enqueue()
        for task in ("nap", "collect", "refresh"):
            app.ref(task).enqueue()
        waiting.signal("note", {"by": "editor"}, key="once")
        burst(app, 1)
        app.ref("refresh").enqueue()
        for task, values in {
            "export": ["a1", "a2", "b1"],
            "call": ["x", "x"],
            "index": ["d1", "d2"],
            "bulk": ["i1", "i2"],
        }.items():
            for value in values:
                app.ref(task).enqueue(value)
        app.schedule("digest:42", app.ref("echo").prepare(42), cron="0 8 * * *", tz="Asia/Tokyo")
        sql(dsn, """INSERT INTO liteq_inbox (task, kwargs) VALUES ('echo', '{"value": "in"}')""")
    return dsn
