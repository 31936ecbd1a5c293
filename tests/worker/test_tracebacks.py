"""A failure's traceback begins in the application's code, in the store and in the log."""

import re
import sys

import anyio
import pytest

import liteq
from tests.support.helpers import sqlite_only

pytestmark = sqlite_only


def pay():
    charge()


async def apay():
    charge()


def decorated():
    return apay()


async def waits():
    await anyio.sleep_forever()


def charge():
    raise ValueError("declined")


def functions_in(traceback):
    return re.findall(r'File ".*", line \d+, in (\S+)', traceback)


def failure_of(app, task):
    job = task.enqueue()
    liteq.Worker(app).run(burst=True)
    return job.info().errors[-1]


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize(("fn", "first"), [(pay, "pay"), (apay, "apay"), (decorated, "apay")])
def test_it_begins_at_the_task(app, caplog, fn, first, hooked):
    if hooked:
        app.around_job(lambda: (yield))
    failure = failure_of(app, app.task(fn, retries=0))
    assert functions_in(failure.traceback) == functions_in(caplog.text) == [first, "charge"]


def test_a_timeout_shows_where_the_job_was_waiting(app):
    failure = failure_of(app, app.task(waits, retries=0, timeout=0.01))
    assert functions_in(failure.traceback)[0] == "waits"


def test_a_failing_hook_comes_first(app):
    @app.around_job
    def hook():
        yield charge()

    failure = failure_of(app, app.task(pay, retries=0))
    assert functions_in(failure.traceback) == ["hook", "charge"]


def test_on_dead_likewise(app, caplog):
    app.on_dead(lambda job: 1 / 0)
    failure_of(app, app.task(pay, retries=0))
    assert functions_in(caplog.text) == ["pay", "charge", "<lambda>"]


def test_a_child_process_is_refused_where_fcntl_is_missing(app, monkeypatch):
    task = app.task(pay, retries=0, executor="process")
    app.counts()
    for module in ("processes", "lifeline"):
        monkeypatch.delitem(sys.modules, f"liteq._worker.executors.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "fcntl", None)
    failure = failure_of(app, task)
    assert failure.type == "ConfigError"
    assert 'executor="process" needs a POSIX system' in failure.message
