"""Run by `manage.py test`, on Django's own test database."""

# ruff: noqa: PT027

import importlib
import io
import os
import sys
from contextlib import nullcontext
from datetime import date, datetime, timedelta
from tempfile import NamedTemporaryFile
from unittest import mock

from django.conf import settings
from django.core import checks
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase, override_settings
from django.utils import timezone

import liteq
from liteq.contrib.django import Backend, options
from liteq.contrib.django._app import DjangoApp
from liteq.contrib.django.testing import Sandbox
from shop import tasks
from shop.framework import PACKAGE, exceptions, signals
from shop.models import Note
from shop.tasks import jobs

BACKEND = "liteq.contrib.django.Backend"


def liteq_with(**options):
    return override_settings(TASKS={"default": {"BACKEND": BACKEND, "OPTIONS": options}})


class InTheTestsTransaction(TestCase):
    def setUp(self):
        assert not any(jobs.counts().values())

    def test_a_result_describes_its_job(self):
        heard = []

        def listen(sender, task_result, **kwargs):
            heard.append((sender, task_result.id))

        signals.task_enqueued.connect(listen)
        later = timezone.now().replace(microsecond=0) + timedelta(days=1)
        task = tasks.add.using(priority=-7, queue_name="mail", run_after=later)
        result = task.enqueue((1,), b=[2])
        stored = tasks.add.get_result(result.id)
        assert heard == [(Backend, result.id)]
        assert (stored.task, stored.args, stored.kwargs) == (task, [[1]], {"b": [2]})
        assert (stored.status, stored.attempts, stored.started_at) == ("READY", 0, None)
        assert jobs.counts()["waiting"] == 1

        jobs.job(int(result.id)).cancel()
        result.refresh()
        assert (result.status, result.errors[0].exception_class) == ("FAILED", liteq.JobCancelled)

    def test_enqueue_gives_what_get_result_does(self):
        now = timezone.now()
        for alias in ("default", "apart"):
            with Sandbox(alias) if alias == "apart" else nullcontext():
                for run_after in (None, now - timedelta(hours=1), now + timedelta(hours=1)):
                    task = tasks.add.using(backend=alias, run_after=run_after)
                    result = task.enqueue((1, 2), b={"c": None})
                    assert task.get_result(result.id) == result

    def test_a_broken_entry_beside_ours_does_no_harm(self):
        others = {
            "missing": {"BACKEND": "does.not.Exist"},
            "empty": {},
            "lost": {"BACKEND": BACKEND, "OPTIONS": {"dsn": "x.db", "include": ["shop.gone"]}},
        }
        with override_settings(TASKS=others | settings.TASKS):
            assert tasks.add.get_result(tasks.add.enqueue(1).id).status == "READY"
            project = importlib.reload(importlib.import_module("liteq.contrib.django.project"))
            assert project.default is jobs
            with self.assertRaisesRegex(liteq.ConfigError, "shop.gone"):
                _ = project.lost

    def test_jobs_follow_atomic_blocks(self):
        with transaction.atomic():
            tasks.add.enqueue(1)
            tasks.plain.enqueue(1)
            tasks.plain.using(connection=connection).enqueue(1)
            assert jobs.counts()["ready"] == 3
            transaction.set_rollback(True)
        assert jobs.counts()["ready"] == 0

    async def test_async_twins(self):
        result = await tasks.count.aenqueue("x")
        assert (await tasks.count.aget_result(result.id)).args == ["x"]
        if connection.vendor == "postgresql":
            # On a connection of liteq's own, which must not keep the database from being dropped.
            assert (await jobs.acounts())["ready"] == 0
        else:
            with self.assertRaisesRegex(liteq.StoreUnavailable, "Sandbox"):
                await tasks.plain.aenqueue(1)

    @override_settings(USE_TZ=False)
    def test_naive_times_are_in_the_projects_zone(self):
        result = tasks.add.using(run_after=datetime.fromisoformat("2100-01-01 09:00")).enqueue(1)
        assert jobs.job(int(result.id)).info().due_at.isoformat() == "2100-01-01T00:00:00+00:00"
        assert tasks.add.get_result(result.id).task == result.task

    def test_refusals(self):
        unlisted = jobs.ref("shop.unlisted.run").enqueue()
        for missing in ("999999", "x", "", "9" * 30, str(unlisted.id)):
            with self.assertRaises(exceptions.TaskResultDoesNotExist):
                tasks.add.get_result(missing)
        assert "shop.unlisted" not in sys.modules
        with self.assertRaises(exceptions.TaskResultMismatch):
            tasks.add.get_result(tasks.fail.enqueue().id)
        with self.assertRaisesRegex(TypeError, "Unsupported type"):
            tasks.add.enqueue(timezone.now())
        with self.assertRaisesRegex(liteq.ArgumentError, "no parameter 'c'"):
            tasks.add.enqueue(1, c=2)
        with self.assertRaisesRegex(liteq.ConfigError, "Put it below"):
            options(retries=1)(tasks.add)


class InASandbox(TestCase):
    def setUp(self):
        self.sandbox = self.enterContext(Sandbox(schedules=False))
        Note.objects.create(text="uncommitted")

    def test_sync_and_async_jobs_see_the_tests_rows(self):
        counted, flaky = tasks.count.enqueue("uncommitted"), tasks.flaky.enqueue(3)
        self.sandbox.assert_enqueued(tasks.count, text="uncommitted")
        self.sandbox.run()
        flaky.refresh()
        assert (flaky.status, flaky.attempts) == ("READY", 1)
        self.sandbox.run(until=timedelta(hours=3))
        flaky.refresh()
        assert (flaky.return_value, flaky.attempts) == (3, 3)
        assert [error.exception_class for error in flaky.errors] == [tasks.OutOfStock] * 2
        assert tasks.count.get_result(counted.id).return_value == [counted.id, 1]

    async def test_from_an_async_test(self):
        results = [await tasks.flaky.aenqueue(1), await tasks.count.aenqueue("uncommitted")]
        await self.sandbox.arun()
        for result in results:
            await result.arefresh()
        assert [result.return_value for result in results] == [1, [results[1].id, 1]]

    def test_a_result_that_is_not_json_fails_once(self):
        result = tasks.unstorable.enqueue()
        assert tasks.unstorable.enqueue().id == result.id
        assert [attempt.outcome for attempt in self.sandbox.run(3600)] == ["dead"]
        result.refresh()
        assert [error.exception_class_path for error in result.errors] == ["builtins.TypeError"]

    def test_a_stored_error_imports_nothing(self):
        self.enterContext(mock.patch.object(tasks.OutOfStock, "__module__", "shop.unlisted"))
        result = tasks.flaky.enqueue(2)
        self.sandbox.run()
        result.refresh()
        assert result.errors[0].exception_class_path == "shop.unlisted.OutOfStock"
        with self.assertRaisesRegex(ValueError, "not an exception that this process has imported"):
            _ = result.errors[0].exception_class
        assert "shop.unlisted" not in sys.modules

    def test_a_schedule_file_is_read_as_the_annotations_ask(self):
        def run(arguments):
            with NamedTemporaryFile("w") as file, mock.patch.dict(jobs._core.schedules):
                print(f"a: {{task: shop.tasks.report, every: 1h, {arguments}}}", file=file)
                file.flush()
                jobs.load_schedule(file.name)
                with Sandbox() as sandbox:
                    job = jobs.admin.run_now("a")
                    sandbox.run()
                    return tasks.report.get_result(str(job.id)).return_value

        day = date(2030, 1, 31)
        received = run("args: [2030-01-31, '5'], kwargs: {since: '2030-01-31', label: 2030-01-31}")
        assert received == repr((day, 5, day, "2030-01-31"))
        with self.assertLogs("liteq", "WARNING"):
            assert run("args: [today]") == repr(("today", 0, None, ""))

    def test_a_schedule(self):
        with Sandbox() as sandbox:
            sandbox.run(until=timedelta(days=2))
        assert Note.objects.filter(text="nightly").count() == 2


class WithRealCommits(TransactionTestCase):
    def test_only_committed_jobs_stay(self):
        assert jobs.counts()["ready"] == 0
        for rolled_back in (True, False):
            with transaction.atomic():
                tasks.add.enqueue(1)  # The block's first statement.
                transaction.set_rollback(rolled_back)
        tasks.add.enqueue(1)
        assert jobs.counts()["ready"] == 2

    test_the_next_test_starts_empty = test_only_committed_jobs_stay

    def test_a_worker_runs_or_says_why_not(self):
        result = tasks.add.enqueue(1, 2)
        if connection.vendor == "sqlite":
            with self.assertRaisesRegex(CommandError, "in-memory database.*Sandbox"):
                call_command("liteq_worker", burst=True, log_level="error")
        else:
            call_command("liteq_worker", burst=True, concurrency=1, log_level="error")
            assert tasks.add.get_result(result.id).return_value == 3

    def test_the_migration_goes_both_ways(self):
        call_command("migrate", "liteq", "zero", verbosity=0)
        assert connection.introspection.table_names() == ["django_migrations", "shop_note"]
        with self.assertRaisesRegex(liteq.SchemaError, "manage.py migrate"):
            tasks.add.enqueue(1)
        with liteq_with(dsn="apart.db"):
            call_command("migrate", verbosity=0)
        assert "liteq_jobs" not in connection.introspection.table_names()
        call_command("migrate", verbosity=0)
        assert tasks.add.enqueue(1).id == "1"


class WithNoDatabase(SimpleTestCase):
    def test_the_ban_on_queries_covers_jobs(self):
        with self.assertRaisesRegex(AssertionError, "not allowed"):
            tasks.add.enqueue(1)

    def test_another_backend_can_take_over(self):
        dummy = {"default": {"BACKEND": f"{PACKAGE}.backends.dummy.DummyBackend"}}
        with override_settings(TASKS=dummy):
            assert not tasks.flaky.enqueue(1).id.isdigit()
            with self.assertRaisesRegex(liteq.ConfigError, BACKEND):
                tasks.plain.enqueue(1)

    def test_mistaken_settings_are_named(self):
        for given, remedy in [
            ({"databse": "default"}, "Did you mean 'database'"),
            ({"database": "defualt"}, "Did you mean 'default'"),
            ({"database": "default", "dsn": "x.db"}, 'Remove "dsn"'),
        ]:
            with liteq_with(**given):
                [error] = [found for found in checks.run_checks() if found.id == "liteq.E001"]
                assert remedy in error.msg
        for flag, remedy in [
            ("--backend=nowhere", BACKEND),
            ("--concurrency=many", "not a valid integer"),
            ("--loop=trio", "--loop asyncio"),
        ]:
            with self.assertRaisesRegex(CommandError, remedy):
                call_command("liteq_worker", flag)

    def test_a_pool_smaller_than_the_concurrency_is_warned_of(self):
        def warned(pool, **environ):
            with (
                mock.patch.dict(connection.settings_dict["OPTIONS"], pool=pool),
                mock.patch.dict(os.environ, environ),
            ):
                return [found.msg for found in checks.run_checks() if found.id == "liteq.W002"]

        assert "pool of 4 connections, and a worker runs 10 jobs" in warned(True)[0]
        assert warned({"min_size": 9})
        assert warned({"max_size": 10}, LITEQ_CONCURRENCY="11")
        assert not warned({"min_size": 2, "max_size": 10}) + warned({"min_size": 10})
        assert not warned(False) + warned(True, LITEQ_CONCURRENCY="4")

    def test_the_workers_own_concurrency_counts_for_the_pool(self):
        for flag, expected in [("4", False), ("5", True)]:
            said = io.StringIO()
            with (
                mock.patch.dict(connection.settings_dict["OPTIONS"], pool=True),
                self.assertRaisesRegex(CommandError, "trio"),  # It stops after the checks.
            ):
                given = {"concurrency": flag, "loop": "trio", "skip_checks": False}
                call_command("liteq_worker", stderr=said, **given)
            assert ("liteq.W002" in said.getvalue()) == expected

    def test_a_broken_entry_does_not_stop_the_worker_at_its_checks(self):
        said, others = io.StringIO(), {"missing": {"BACKEND": "does.not.Exist"}, "empty": {}}
        with override_settings(TASKS=others | settings.TASKS):
            with self.assertRaisesRegex(CommandError, "trio"):  # It stops after the checks.
                call_command("liteq_worker", stderr=said, loop="trio", skip_checks=False)
            assert "missing" in importlib.import_module(PACKAGE).task_backends.settings
        assert "TASKS['missing'] cannot be loaded" in said.getvalue()

    def test_a_cron_with_no_zone_is_warned_of(self):
        app = DjangoApp("default")
        app.cron("0 3 * * *")(tasks.nightly)
        app.cron("0 4 * * *", tz="UTC")(tasks.fail)
        app.cron("*/5 * * * *")(tasks.session)
        with self.assertLogs("liteq", "WARNING") as logs:
            app._discover()
        assert "'0 3 * * *' runs by UTC, and not by TIME_ZONE (Asia/Tokyo)" in logs.output[0]

    def test_deferred_sqlite_transactions_are_warned_of(self):
        with mock.patch.dict(connection.settings_dict, OPTIONS={}):
            warned = [found.id for found in checks.run_checks()] == ["liteq.W001"]
        assert warned == (connection.vendor == "sqlite")
