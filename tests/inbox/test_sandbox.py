from contextlib import closing

from liteq.testing import Sandbox
from tests.support.helpers import every_driver
from tests.support.sql import connect, sql


@every_driver
def test_a_sandbox_takes_the_rows_of_the_connection_that_it_is_given(app, echo, put, dsn):
    dead = []
    app.on_dead(lambda info: dead.append(info.error))
    writer = app.task(lambda: put("echo", args="[2]"), name="writer")
    app.counts()
    put("echo", args="[1]")
    put("echo", args="[")
    with Sandbox(app) as sandbox:
        assert sandbox.run() == []
    with closing(connect(dsn)) as connection, Sandbox(app, inbox=connection) as sandbox:
        sandbox.assert_enqueued(echo, 1)
        writer.enqueue()
        assert [attempt.job.result() for attempt in sandbox.run()] == [1, None, 2]
    assert ["args='[' cannot be read" in error for error in dead] == [True]
    assert sql(dsn, "SELECT id FROM liteq_inbox UNION SELECT id FROM liteq_jobs") == []
