import os
from datetime import date

from django.db import connection
from django.dispatch import receiver

import liteq
from liteq.contrib.django import get_app, options
from shop.framework import signals, tasks
from shop.models import Note

jobs = get_app()
task = tasks.task


class OutOfStock(Exception):
    pass


@task
def add(a, b=0):
    return a + b


@task(queue_name="mail", takes_context=True)
async def count(context, text):
    return context.task_result.id, await Note.objects.filter(text=text).acount()


@task(takes_context=True)
@options(retries=2, backoff=3600)
def flaky(context, succeeds_on):
    if context.attempt < succeeds_on:
        raise OutOfStock(f"attempt {context.attempt}")
    return Note.objects.count()


@task
def fail():
    raise KeyError("sku")


@task
async def fail_async():
    raise OutOfStock("on the loop")


@task
@options(executor="process")
def fail_in_child():
    raise OutOfStock("in a child")


@task
@options(retries=5, unique=True)
def unstorable():
    return object()


@task
@options(executor="process")
def in_child():
    return os.getppid(), Note.objects.count()


@task
def session():
    """Leaves the thread's connection open, and dead without Django's knowledge."""
    Note.objects.exists()
    if connection.vendor == "postgresql":
        from psycopg import connect

        with connect(**connection.get_connection_params()) as other:
            pid = connection.connection.info.backend_pid
            other.execute("SELECT pg_terminate_backend(%s, 30000)", [pid])


@jobs.cron("0 3 * * *", tz="UTC")
@task
def nightly():
    Note.objects.create(text="nightly")


@task(takes_context=True)
def report(context, day: date, count: int = 0, since: date | None = None, label: str = ""):
    return repr((day, count, since, label))


@jobs.task
def plain(value):
    return liteq.current_job().step("echo", lambda: value)


@receiver([signals.task_started, signals.task_finished])
def keep_a_note(sender, task_result, **kwargs):
    text = f"{sender.__name__} {task_result.id} {task_result.status.name}"
    if task_result.task.func not in (flaky.func, session.func):
        Note.objects.create(text=text)
