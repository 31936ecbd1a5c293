"""liteq_inbox in Django's database. Run by `manage.py test`."""

from django.db import connection
from django.test import TestCase, TransactionTestCase

import liteq
from liteq.contrib.django.testing import Sandbox
from shop import tasks
from shop.tasks import jobs


def write(task, args):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO liteq_inbox (task, args) VALUES (%s, %s)", [task, args])


class InASandbox(TestCase):
    def test_a_row_runs(self):
        with Sandbox(schedules=False) as sandbox:
            write(tasks.plain.name, "[1]")
            sandbox.assert_enqueued(tasks.plain, 1)
            write(tasks.add.module_path, "[2]")
            assert [attempt.outcome for attempt in sandbox.run()] == ["done", "done"]


class WithAWorker(TransactionTestCase):
    def test_a_row_runs(self):
        if connection.vendor == "sqlite" and connection.is_in_memory_db():
            self.skipTest("A worker needs a file.")
        write(tasks.plain.name, "[1]")
        liteq.Worker(jobs).run(burst=True)
        assert jobs.counts()["done"] == 1
