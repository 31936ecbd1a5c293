"""A day in production: migrate, enqueue, run the real command, and read the results."""

import io
import os
import subprocess
import sys
from datetime import timedelta
from functools import partial

from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone

import liteq
from shop import accounts, approvals, payments, tasks
from shop.models import Note


def work(*flags):
    command = [sys.executable, "manage.py", "liteq_worker", "--burst", *flags]
    subprocess.run(command, check=True)


def main():
    call_command("migrate", run_syncdb=True, verbosity=0)
    assert "CREATE TABLE liteq_jobs" in call_command(
        "sqlmigrate", "liteq", "0001", stdout=io.StringIO()
    )

    # An App that knows nothing of Django, on the same database.
    outsider = liteq.App(os.environ["LITEQ_DSN"])
    for rolled_back in (True, False):
        with transaction.atomic():
            Note.objects.create(text="order")
            plain = outsider.ref(tasks.plain.name).using(connection=connection).enqueue((1, 2))
            counted = tasks.count.enqueue("order")
            transaction.set_rollback(rolled_back)
    assert outsider.counts()["ready"] == 2

    low, high = (tasks.add.using(priority=n).enqueue(n, b=1) for n in (-5, 5))
    later = tasks.add.using(run_after=timezone.now() + timedelta(days=1)).enqueue(1)
    failed, child = tasks.fail.enqueue(), tasks.in_child.enqueue()
    sessions = [tasks.session.enqueue() for _ in range(2)]
    unlisted = outsider.ref("shop.unlisted.run").enqueue()
    work("--concurrency", "1")
    for result in (counted, low, high, later, failed, child, *sessions):
        result.refresh()

    assert plain.result(0) == (1, 2)
    assert counted.return_value == [counted.id, 1]
    assert (low.return_value, high.return_value) == (-4, 6)
    assert high.enqueued_at <= high.started_at <= high.finished_at <= low.started_at
    assert (later.status, unlisted.info().state) == ("READY", "ready")
    assert (failed.status, failed.attempts) == ("FAILED", 1)
    assert failed.errors[0].exception_class is KeyError
    assert 'raise KeyError("sku")' in failed.errors[0].traceback
    assert child.return_value[0] != os.getpid()
    assert [result.status for result in sessions] == ["SUCCESSFUL"] * 2
    for result in (counted, high, failed, child):
        notes = Note.objects.filter(text__startswith=f"Backend {result.id} ").order_by("id")
        assert [note.text.split()[2] for note in notes] == ["RUNNING", result.status.name]

    if connection.vendor == "sqlite":
        moved = tasks.add.using(backend="apart").enqueue(2, 2)
        work("--backend", "apart", "--processes", "2")
        moved.refresh()
        assert (moved.backend, moved.return_value) == ("apart", 4)
    outsider.close()


def steps():
    call_command("migrate", run_syncdb=True, verbosity=0)
    # Each slot may start a child process, which loads Django anew.
    two_at_once = partial(work, "--concurrency", "2")
    payments.check_every_case(two_at_once, killed=True)
    payments.check_a_timeout(work)


def waits():
    call_command("migrate", run_syncdb=True, verbosity=0)
    approvals.check_approvals(work)
    approvals.check_a_wait_in_atomic(work)


def keys():
    call_command("migrate", run_syncdb=True, verbosity=0)
    accounts.check_keys(work)
