"""What only shows in production: mail about failures, rotated credentials, and upgrades."""

import logging
import secrets
import subprocess
import sys
from unittest import mock

from django.core import mail
from django.core.management import call_command
from django.db import connection, connections
from django.test import override_settings
from django.utils.log import AdminEmailHandler

import liteq
from shop import tasks
from shop.framework import PACKAGE


def failures():
    call_command("migrate", run_syncdb=True, verbosity=0)
    logged = {}

    def note(record):
        if record.levelno >= logging.ERROR:
            logged[record.args[0]] = record.exc_info[1]
        return True

    logger = logging.getLogger(PACKAGE)
    logger.addFilter(note)
    if PACKAGE == "django_tasks":  # Django's own logging mails only what is under "django".
        logger.addHandler(mailer := AdminEmailHandler())
        mailer.setLevel(logging.ERROR)
    here, on_loop = tasks.fail.enqueue(), tasks.fail_async.enqueue()
    child, unstorable = tasks.fail_in_child.enqueue(), tasks.unstorable.enqueue()
    tasks.flaky.enqueue(2)  # It is to be retried, which is no failure to Django.
    admin = "ops@example.com"
    with override_settings(
        ADMINS=[admin if PACKAGE == "django.tasks" else ("Ops", admin)],
        EMAIL_BACKEND="django.core.mail.backends.locmem.EmailBackend",
    ):
        mail.outbox = []
        call_command("liteq_worker", burst=True, log_level="error")

    assert sorted(logged) == sorted([here.id, on_loop.id, child.id, unstorable.id])
    assert [type(logged[job.id]) for job in (here, on_loop)] == [KeyError, tasks.OutOfStock]
    assert isinstance(logged[unstorable.id], TypeError)
    assert isinstance(logged[child.id], liteq.JobFailed)
    for line in ('raise KeyError("sku")', 'OutOfStock("on the loop")', 'OutOfStock("in a child")'):
        assert sum(line in message.body for message in mail.outbox) == 1, line


def rotation():
    """Each set of credentials is a role of its own, which is then withdrawn."""
    call_command("migrate", run_syncdb=True, verbosity=0)
    first, second = (f"shop_{secrets.token_hex(4)}" for _ in range(2))
    admin = connections.create_connection("default")
    run = admin.cursor().execute
    connection.close()
    tasks.jobs.close()
    run(f"CREATE ROLE {first} LOGIN SUPERUSER; CREATE ROLE {second} LOGIN SUPERUSER")
    try:
        connection.settings_dict["USER"] = first
        with liteq.Worker(tasks.jobs, poll_interval=0.05):
            assert tasks.plain.enqueue(1).result(30) == 1
            connection.settings_dict["USER"] = second
            run(f"ALTER ROLE {first} NOLOGIN")
            sessions = f"pg_stat_activity WHERE usename = '{first}'"
            run(f"SELECT pg_terminate_backend(pid, 30000) FROM {sessions}")
            assert tasks.plain.enqueue(2).result(30) == 2

        tasks.jobs.close()
        tasks.jobs.counts()
        tasks.jobs._core.store.close()
        with mock.patch.object(type(admin), "get_connection_params", side_effect=TimeoutError):
            try:
                tasks.jobs.counts()
            except liteq.StoreUnavailable as error:
                print(error)
    finally:
        run(f"DROP ROLE {first}, {second}")


def before_upgrade():
    """Run by the released liteq."""
    call_command("migrate", run_syncdb=True, verbosity=0)
    assert applied() == ["0001_initial"]
    tasks.add.enqueue(1, 2), tasks.fail.enqueue()
    subprocess.run([sys.executable, "manage.py", "liteq_worker", "--burst"], check=True)
    tasks.add.enqueue(3, 4)


def after_upgrade():
    try:
        tasks.jobs.counts()
    except liteq.SchemaError as error:
        print(error)
    call_command("migrate", verbosity=0)
    assert applied() == ["0001_initial", "0002_version_2"]
    new = tasks.add.enqueue(5, 6)
    call_command("liteq_worker", burst=True, log_level="error")
    assert [tasks.add.get_result(id).return_value for id in ("1", "3", new.id)] == [3, 7, 11]
    assert tasks.fail.get_result("2").errors[0].exception_class is KeyError

    upgraded = layout()
    call_command("migrate", "liteq", "zero", verbosity=0)
    call_command("migrate", verbosity=0)
    assert layout() == upgraded


def applied():
    with connection.cursor() as cursor:
        cursor.execute("SELECT name FROM django_migrations WHERE app = 'liteq' ORDER BY name")
        return [name for (name,) in cursor.fetchall()]


def layout():
    look = connection.introspection
    with connection.cursor() as cursor:
        return {
            table: (
                [column.name for column in look.get_table_description(cursor, table)],
                sorted(look.get_constraints(cursor, table)),
            )
            for table in look.table_names()
        }
