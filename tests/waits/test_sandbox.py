import sqlite3
from contextlib import closing

import liteq
from liteq.testing import Sandbox


def test_forgetting_reaches_the_steps_in_the_applications_database():
    app, calls = liteq.App(), []

    @app.task(retries=0)
    def book():
        with database:
            database.execute("BEGIN")
            liteq.current_job().using(connection=database).step("book", calls.append, "book")
        raise ValueError

    with closing(sqlite3.connect(":memory:")) as database, Sandbox(app) as sandbox:
        job = book.enqueue()
        for forget_steps, expected in [(False, 1), (True, 1), (False, 2)]:
            sandbox.run()
            assert len(calls) == expected
            assert job.retry(forget_steps=forget_steps)
