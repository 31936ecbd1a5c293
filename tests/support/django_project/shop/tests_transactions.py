"""Steps and operations inside atomic(). Run by `manage.py test`, and with a worker by `day`."""

from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase

from liteq.contrib.django import get_app
from liteq.contrib.django.testing import Sandbox
from shop import approvals, payments
from shop.tasks import add, jobs


class InASandbox(TestCase):
    def test_steps_end_as_in_production(self):
        with Sandbox(schedules=False) as sandbox:
            payments.check_every_case(sandbox.run)

    def test_a_stored_schedule_fires(self):
        with Sandbox() as sandbox:
            jobs.schedule("hourly", jobs.ref(add.module_path).prepare(1, 2), every=3600)
            attempts = sandbox.run(until=2.5 * 3600)
            ticks = [each for each in attempts if each.job.info().schedule == "hourly"]
        assert [tick.outcome for tick in ticks] == ["done", "done"]

    def test_waits_end_as_in_production(self):
        with Sandbox(schedules=False) as sandbox:
            approvals.check_approvals(sandbox.run)
            approvals.check_a_wait_in_atomic(sandbox.run)

    def test_a_store_apart_warns(self):
        task = get_app("apart").task(payments.pay, name="pay")
        with Sandbox("apart") as sandbox, self.assertLogs("liteq.job", "WARNING") as logs:
            job = task.enqueue("commits", "/dev/null")
            sandbox.run()
            assert job.info().state == "done"
        assert "Step 'charge' of pay runs inside atomic()" in logs.output[0]


class WithRealCommits(TransactionTestCase):
    def test_operations_leave_no_lock_or_setting_in_the_transaction(self):
        if connection.vendor != "postgresql":
            return
        state = """SELECT count(*), current_setting('plan_cache_mode'),
            current_setting('lock_timeout') FROM pg_locks
            WHERE pid = pg_backend_pid() AND (locktype = 'advisory'
                OR relation = 'liteq_schedules'::regclass AND mode <> 'AccessShareLock')"""
        task = jobs.ref("any")
        job = task.using(delay=3600).enqueue()
        with transaction.atomic(), connection.cursor() as cursor:
            before = cursor.execute(state).fetchall()
            assert all([job.cancel(), job.retry(), job.cancel()])
            jobs.enqueue_many(task.using(unique_key=key).prepare() for key in "ab")
            assert jobs.counts()["ready"] == 2
            jobs.pause("default")
            jobs.pause(schedule="shop.tasks.nightly")
            jobs.admin.purge(state="cancelled")
            assert cursor.execute(state).fetchall() == before
            transaction.set_rollback(True)
        assert (job.info().state, jobs.counts()["ready"]) == ("waiting", 0)

    def test_a_schedule_is_stored_and_removed_only_by_a_commit(self):
        def store_paused():
            jobs.schedule("digest:42", jobs.ref("any").prepare(42), cron="@daily")
            jobs.pause(schedule="digest:42")

        def remove():
            assert jobs.unschedule("digest:42")

        for change, ends in ((store_paused, [[], [True]]), (remove, [[True], []])):
            for rolled_back, paused in zip((True, False), ends, strict=True):
                with transaction.atomic():
                    change()
                    transaction.set_rollback(rolled_back)
                assert [found.paused for found in jobs.admin.schedules(prefix="digest:")] == paused

    def test_a_schedule_is_paused_only_by_a_commit(self):
        for rolled_back in (True, False):
            with transaction.atomic():
                jobs.pause(schedule="shop.tasks.nightly")
                transaction.set_rollback(rolled_back)
            assert [found.paused for found in jobs.admin.schedules()] == [not rolled_back]
