"""The doctor warns of a released worker, but only beside what that release does not know."""

from contextlib import closing

import liteq
from tests.support import released
from tests.support.helpers import wait_for
from tests.support.workers import quiet_worker


def checks(app, level):
    return [c for c in app.admin.doctor() if (c.name, c.level) == ("old workers", level)]


def warnings(app):
    return checks(app, "warn")


def test_the_doctor_names_the_worker_and_what_is_new(project, dsn):
    project.write("jobs.task(name='old', unique=True, limit=liteq.Limit(1))(lambda: None)")
    operator = project.app
    operator.counts()
    old = project.worker(env=released.environment())
    operator.ref("old").enqueue().result(30)
    assert warnings(operator) == []
    assert "1 worker of an earlier release" in checks(operator, "ok")[0].detail

    with closing(liteq.App(dsn)) as new:
        turns = new.task(lambda tenant: None, name="turns", fair=lambda tenant: tenant)
        assert "the task turns" in warnings(new)[0].detail
        with quiet_worker(new):
            assert "the task turns" in warnings(operator)[0].detail
        assert warnings(operator) == []
        turns.using(delay=3600).enqueue("a")
        new.schedule("digest", turns.prepare("a"), every=3600)

    [check] = warnings(operator)
    assert f"process {old.pid} " in check.remedy
    assert "jobs under flow control, schedules made at run time" in check.detail
    old.terminate()
    wait_for(lambda: not warnings(operator))
    assert checks(operator, "ok") == []
