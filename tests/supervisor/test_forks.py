"""A Django project that queries as it is imported. No two processes may use one session."""

import json
import os
import signal
import textwrap
from collections import defaultdict

import psycopg
import pytest

from tests.support.helpers import postgres_only, wait_for
from tests.support.servers import gunicorn

pytestmark = postgres_only

FILES = {
    "manage.py": """
        import sys
        from django.core.management import execute_from_command_line
        execute_from_command_line(sys.argv)
    """,
    "script.py": """
        import django
        from django.core.management import call_command
        django.setup()
        call_command("liteq_worker", processes=2)
    """,
    "settings.py": """
        import json, os, django
        SECRET_KEY = "test"
        DATABASES = {"default": json.loads(os.environ["DATABASE"])}
        INSTALLED_APPS = ["liteq.contrib.django", "shop"]
        INSTALLED_APPS += ["django_tasks"] * (django.VERSION < (6,))
        TASKS = {"default": {
            "BACKEND": "liteq.contrib.django.Backend", "OPTIONS": {"dsn": os.environ["LITEQ_DSN"]},
        }}
        LOGGING = {"version": 1}
    """,
    "wsgi.py": """
        from django.core.wsgi import get_wsgi_application
        application = get_wsgi_application()
    """,
    "asgi.py": """
        from django.core.asgi import get_asgi_application
        from liteq.contrib.asgi import wrap
        from liteq.contrib.django.project import default
        application = wrap(get_asgi_application(), default)
    """,
    "hooks.py": """
        from liteq.contrib.gunicorn import install
        install(globals(), "liteq.contrib.django.project:default")
    """,
    "shop/__init__.py": "",
    "shop/apps.py": """
        from django.apps import AppConfig
        class Shop(AppConfig):
            name = "shop"
            def ready(self):
                from shop.tasks import note
                note("import")
    """,
    "shop/tasks.py": """
        import multiprocessing, os, psycopg, sqlalchemy
        from django.db import connection, transaction
        from liteq.contrib.django import get_app
        from myapp import record

        jobs, DSN = get_app(), os.environ["LITEQ_DSN"]
        engine = sqlalchemy.create_engine(DSN.replace("://", "+psycopg://"))
        bare = psycopg.connect(DSN, autocommit=True) if "BARE" in os.environ else None
        held = engine.connect() if "HELD" in os.environ else None
        WHO = "SELECT pg_backend_pid()"

        def note(event):
            with transaction.atomic(), connection.cursor() as cursor, engine.connect() as other:
                sessions = [cursor.execute(WHO).fetchone()[0], other.exec_driver_sql(WHO).scalar()]
            record(event, sessions=sessions + list(bare.execute(WHO).fetchone() if bare else ()))

        @jobs.worker_lifespan
        async def lifespan():
            import anyio
            await anyio.to_thread.run_sync(note, "start")
            yield

        def fork():
            with transaction.atomic():
                note("before")
                child = multiprocessing.get_context("fork").Process(target=note, args=["child"])
                child.start()
                child.join()
                note("after")
            return child.exitcode

        jobs.task(fork, name="fork", retries=0)
        jobs.task(fork, name="fork_in_child", retries=0, executor="process")

        @jobs.task(name="fail", retries=0)
        def fail():
            raise RuntimeError("gateway " + "refused")
    """,
}


@pytest.fixture
def env(project):
    project.write("")
    (project.folder / "shop").mkdir()
    for name, text in FILES.items():
        (project.folder / name).write_text(textwrap.dedent(text))
    params = psycopg.conninfo.conninfo_to_dict(project.dsn)
    name = params.pop("dbname")

    def env(pool=True, **more):
        options = params | {"pool": pool}
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": name, "OPTIONS": options}
        return {"DJANGO_SETTINGS_MODULE": "settings", "DATABASE": json.dumps(database), **more}

    return env


def assert_nothing_shared(project):
    """A pool gives out its sessions in turn, so two forks of one pool would name the same one."""
    users = defaultdict(set)
    for event in project.events():
        for session in event["sessions"]:
            users[session].add(event["pid"])
    assert users
    assert not {session: pids for session, pids in users.items() if len(pids) > 1}


MANAGE = ("manage.py", "liteq_worker")
COMMAND = ("-m", "liteq", "worker", "liteq.contrib.django.project:default")


@pytest.mark.parametrize(
    ("command", "more"),
    [
        ((*MANAGE, "--processes", "2"), {"BARE": "1"}),
        ((*MANAGE, "--processes", "2", "--reload"), {"BARE": "1"}),
        ((*COMMAND, "--processes", "2"), {"BARE": "1"}),
        (("script.py",), {}),
    ],
)
def test_supervised_processes_and_their_replacements(project, env, command, more):
    supervisor = project.spawn(*command, env=env(**more))
    first, _ = project.wait_for_events("start", 2, timeout=60)
    os.kill(first["pid"], signal.SIGKILL)
    project.wait_for_events("start", 3, timeout=60)
    assert_nothing_shared(project)
    project.app.ref("fail").enqueue()
    project.wait_for_log(supervisor, "RuntimeError: gateway refused")  # In spite of LOGGING.
    assert "Starting another" in supervisor.log.read_text()
    supervisor.terminate()
    assert supervisor.wait(60) == 0


@pytest.mark.parametrize("flags", ["-c hooks.py wsgi", "-k uvicorn.workers.UvicornWorker asgi"])
def test_gunicorn_with_preload(project, env, flags):
    gunicorn(project, "--preload", "--workers", "2", *flags.split(), env=env())
    project.wait_for_events("start", 2, timeout=60)
    assert_nothing_shared(project)


def test_a_connection_that_is_checked_out_gets_a_warning(project, env):
    supervisor = project.spawn("script.py", env=env(HELD="1"))
    wait_for(lambda: "is checked out as the workers are forked" in supervisor.log.read_text())


@pytest.mark.parametrize(
    ("task", "pool"), [("fork", True), ("fork", False), ("fork_in_child", True)]
)
def test_a_job_that_forks(project, env, task, pool):
    job = project.app.ref(task).enqueue()
    project.run(*MANAGE, "--burst", env=env(pool))
    assert job.result(0) == 0
    assert_nothing_shared(project)
    [before], [after] = project.events("before"), project.events("after")
    assert before["sessions"][0] == after["sessions"][0]
