"""The limits of a job whose call was stored with a schedule."""

import liteq
from tests.support.helpers import sqlite_only
from tests.support.manual_worker import ManualWorker
from tests.support.schedules import DAY


@sqlite_only
def test_a_tick_gets_todays_numbers_and_not_those_of_the_day_it_was_stored(app):
    places = {"acme": 1}
    limit = liteq.Limit(running=lambda account: places[account], key=lambda account: account)
    digest = app.task(name="digest", limit=limit)(lambda account: None)
    app.schedule("d", digest.prepare("acme"), every=DAY)
    places["acme"] = 3
    for _ in range(4):
        app.admin.run_now("d")
    assert len(ManualWorker(app).take()) == 3
