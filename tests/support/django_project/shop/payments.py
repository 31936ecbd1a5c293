"""Jobs whose steps meet atomic(), and how each must end, under a worker and in a sandbox."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from asgiref.sync import async_to_sync, sync_to_async
from django.db import IntegrityError, connection, transaction

import liteq
from liteq.contrib.django import get_app
from shop.models import Note

jobs = get_app()

# The state, and how often the step's function is called.
CASES = {
    "commits": ("done", 1),
    "fails after the commit": ("done", 1),
    "rolls back": ("dead", 1),
    "snoozes": ("dead", 1),
    "catches": ("dead", 1),
    "tries again": ("dead", 1),
    "savepoint": ("dead", 1),
    "astep commits": ("done", 1),
    "astep rolls back": ("dead", 1),
    "declared": ("done", 2),
    "declared, breaks a constraint": ("done", 1),
    "declared, tries again": ("done", 2),
}


def pay(case, ledger):
    job = liteq.current_job()
    steps = job.using(connection=connection) if "declared" in case else job

    def charge():
        with open(ledger, "a") as file:
            file.write("x")
        Note.objects.create(text=ledger)

    def duplicate():
        transaction.on_commit(charge)
        Note.objects.create(id=Note.objects.create(text=ledger).id)

    step = async_to_sync(steps.astep) if "astep" in case else steps.step
    with transaction.atomic():
        if "constraint" in case:
            with suppress(IntegrityError):
                step("duplicate", duplicate)
        if "catches" in case or "tries again" in case:
            with suppress(KeyError), transaction.atomic():
                steps.step("charge", charge)
                raise KeyError
            if case == "catches":
                return
        savepoint = transaction.savepoint()
        step("charge", sync_to_async(charge) if "astep" in case else charge)
        if case == "savepoint":
            transaction.savepoint_rollback(savepoint)
        if job.attempt == 1 and case in ("rolls back", "astep rolls back", "declared"):
            raise KeyError
        if case == "snoozes":
            raise liteq.Snooze(0)
        if job.attempt == 1 and case == "is killed":
            os._exit(1)
        if job.attempt == 1 and case == "times out":
            time.sleep(3600)
    if job.attempt == 1 and case in ("fails after the commit", "declared, tries again"):
        raise KeyError


async def apay(case, ledger):
    await sync_to_async(pay)(case, ledger)


TASKS = [
    jobs.task(pay, name="pay", retries=2, backoff=0),
    jobs.task(apay, name="apay", retries=2, backoff=0),
    jobs.task(pay, name="pay in a child", retries=2, backoff=0, executor="process"),
]


def check_every_case(run, *, killed=False):
    cases = [(task, case, *ending) for task in TASKS for case, ending in CASES.items()]
    if killed:
        cases.append((TASKS[-1], "is killed", "dead", 1))
    with tempfile.TemporaryDirectory() as folder:
        ledgers = [f"{folder}/{number}" for number in range(len(cases))]
        enqueued = [
            case[0].enqueue(case[1], path) for case, path in zip(cases, ledgers, strict=True)
        ]
        run()
        for (task, case, state, calls), job, path in zip(cases, enqueued, ledgers, strict=True):
            info, notes = job.info(), Note.objects.filter(text=path).count()
            found = (info.state, len(Path(path).read_text()), notes)
            assert found == (state, calls, int(state == "done")), (task, case, found, info.error)
            if state == "dead":
                assert "Step 'charge' ran inside a transaction that was rolled back" in info.error
                assert "using(connection=…).step" in info.error

        # An operator's retry runs the step again.
        mended = [(job, case[1]) for job, case in zip(enqueued, cases, strict=True)]
        mended = [job for job, case in mended if case in ("rolls back", "is killed")]
        assert all(job.retry() for job in mended)
        run()
        assert {job.info().state for job in mended} == {"done"}


def check_a_timeout(run):
    """Alone, so that no other job's transaction uses up its time."""
    with tempfile.NamedTemporaryFile("r") as ledger:
        job = TASKS[-1].using(timeout=1).enqueue("times out", ledger.name)
        run()
        assert (job.info().state, ledger.read()) == ("dead", "x")
        assert "Step 'charge' ran inside a transaction that was rolled back" in job.info().error
