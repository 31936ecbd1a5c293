"""The sandbox and Django's transactions. Run by `manage.py test`."""

from contextlib import suppress

from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase

from liteq.contrib.django.testing import Sandbox
from shop import tasks
from shop.models import Note
from shop.tasks import jobs


class Checks:
    def test_a_rollback_drops_the_job_and_the_cancel(self):
        with Sandbox(schedules=False) as sandbox:
            kept = tasks.plain.enqueue(1)
            with transaction.atomic():
                tasks.add.enqueue(2)
                with suppress(KeyError), transaction.atomic():
                    tasks.add.enqueue(3)
                    kept.cancel()
                    raise KeyError
            with transaction.atomic():
                tasks.plain.using(connection=connection).enqueue(4)
                transaction.set_rollback(True)
            assert [call.args for call in sandbox.enqueued()] == [(1,), (2,)]

    def test_an_eager_job_runs_at_the_end_of_the_outermost_block(self):
        with Sandbox(schedules=False, eager=True):
            assert tasks.plain.enqueue(1).result(0) == 1
            with transaction.atomic():
                with transaction.atomic():
                    result = tasks.count.enqueue("order")
                with suppress(KeyError), transaction.atomic():
                    tasks.add.enqueue(3)
                    raise KeyError
                Note.objects.create(text="order")
                assert jobs.counts()["done"] == 1
            assert Note.objects.filter(text__endswith="SUCCESSFUL").count() == 1
            assert tasks.count.get_result(result.id).return_value == [result.id, 1]

    async def test_eager_from_an_async_test(self):
        await Note.objects.acreate(text="order")
        with Sandbox(schedules=False, eager=True):
            result = await tasks.count.aenqueue("order")
            await result.arefresh()
            assert result.return_value == [result.id, 1]
            assert (await tasks.plain.aenqueue(5)).result(0) == 5


class InTheTestsTransaction(Checks, TestCase):
    def test_the_tests_own_counts_are_left_alone(self):
        with Sandbox(schedules=False), self.captureOnCommitCallbacks() as callbacks:
            with transaction.atomic(), self.assertNumQueries(0):
                tasks.add.enqueue(1)
            assert jobs.counts()["ready"] == 1
        assert callbacks == []


class WithRealCommits(Checks, TransactionTestCase):
    def tearDown(self):
        connection.cursor().execute("DROP TABLE IF EXISTS liteq_sandbox_steps")
