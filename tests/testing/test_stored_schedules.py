"""Schedules that are made at run time, in a sandbox."""

from contextlib import closing
from datetime import UTC, datetime

import apsw
import pytest

from liteq.testing import Sandbox
from tests.support.helpers import sqlite_only
from tests.support.schedules import DAY, HOUR


@sqlite_only
@pytest.mark.parametrize("schedules", [True, False])
def test_a_sandbox_fires_them_on_time(app, schedules):
    seen = []

    @app.task
    def digest(customer):
        seen.append((customer, sandbox.now.day, sandbox.now.hour))

    with Sandbox(app, now=datetime(2031, 3, 3, tzinfo=UTC), schedules=schedules) as sandbox:
        app.schedule("d", digest.prepare(42), cron="0 8 * * *", jitter=12 * HOUR, worker=3)
        sandbox.run(until=2 * DAY)
        app.pause(schedule="d")
        sandbox.run(until=DAY)
        app.resume(schedule="d")
        sandbox.run(until=DAY)
        assert app.unschedule("d")
        sandbox.run(until=DAY)
    assert seen == ([(42, 3, 8), (42, 4, 8), (42, 6, 8)] if schedules else [])


@sqlite_only
def test_in_a_sandbox_they_share_the_fate_of_the_transaction(app, echo):
    with Sandbox(app) as sandbox, closing(apsw.Connection(":memory:")) as connection:
        connection.execute("CREATE TABLE customers (id)")
        for end, ticks in (("ROLLBACK", 0), ("COMMIT", 1)):
            connection.execute("BEGIN; INSERT INTO customers VALUES (42)")
            app.schedule("d", echo.prepare(), every=HOUR, connection=connection)
            connection.execute(end)
            assert len(sandbox.run(until=1.5 * HOUR)) == ticks
