"""A program under a tracing agent: `python -m tests.support.traced AGENT SQLITE_FILE POSTGRES_DSN`.

No agent has anywhere to send to. The test's environment turns off what they would do unasked.
"""

import asyncio
import sqlite3
import sys
from contextlib import closing


def datadog():
    import ddtrace

    ddtrace.patch(sqlite3=True, psycopg=True, asyncpg=True, django=True)


def newrelic():
    import newrelic.agent

    newrelic.agent.initialize()  # It connects only once an application is registered.


def opentelemetry():
    from opentelemetry.instrumentation.asyncpg import AsyncPGInstrumentor
    from opentelemetry.instrumentation.psycopg import PsycopgInstrumentor
    from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
    from opentelemetry.sdk.trace import TracerProvider

    for instrumentor in (AsyncPGInstrumentor, PsycopgInstrumentor, SQLite3Instrumentor):
        instrumentor().instrument(tracer_provider=TracerProvider(), skip_dep_check=True)


async def use_every_connection(dsn, kinds):
    import liteq
    from tests.support.callers import open_caller

    with closing(liteq.App(dsn)) as app:

        @app.task(retries=0)
        async def write(kind):
            async with open_caller(app, dsn, kind) as caller:
                await caller.execute("DELETE FROM liteq_nudges WHERE FALSE")
                value = await caller.step("write", "SELECT 1", kind)
                await caller.end("commit")
            return value

        app.counts()
        jobs = []
        for kind in kinds:
            async with open_caller(app, dsn, kind) as caller:
                await caller.enqueue(write, kind)
                await caller.end("rollback")
                jobs.append(job := await caller.enqueue(write, kind, unique_key=kind))
                assert await caller.call(job, "cancel", connection=caller.connection)
                assert await caller.call(job, "retry", connection=caller.connection)
                await caller.end("commit")
        with liteq.Worker(app, concurrency=1):
            assert [job.result(60) for job in jobs] == kinds
        assert sum(app.counts().values()) == len(kinds)


def noop():
    pass


def use_django(path, postgres):
    import django
    from django.conf import settings
    from django.db import connections, transaction
    from psycopg.conninfo import conninfo_to_dict

    params, engines = conninfo_to_dict(postgres), "django.db.backends"
    databases = {
        "default": {"ENGINE": f"{engines}.sqlite3", "NAME": path},
        "pg": {"ENGINE": f"{engines}.postgresql", "NAME": params.pop("dbname"), "OPTIONS": params},
    }
    backend = "liteq.contrib.django.Backend"
    entries = {name: {"BACKEND": backend, "OPTIONS": {"database": name}} for name in databases}
    settings.configure(DATABASES=databases, TASKS=entries, INSTALLED_APPS=["liteq.contrib.django"])
    django.setup()
    from liteq.contrib.django import get_app
    from tests.support.django_project.shop.framework import tasks

    for name in databases:
        task = tasks.task(backend=name)(noop)
        for rolled_back in (True, False):
            with transaction.atomic(name):
                result = task.enqueue()
                transaction.set_rollback(rolled_back, name)
        raw = connections[name].connection
        # On psycopg, OpenTelemetry replaces the cursors' class instead.
        assert type(raw) is not raw.__class__ or "Traced" in raw.cursor_factory.__name__
        assert (task.get_result(result.id), get_app(name).counts()["ready"]) == (result, 1)

    get_app().admin.backup("copy.db")
    with closing(sqlite3.connect("copy.db")) as copy:
        assert copy.execute("SELECT 1 FROM liteq_jobs WHERE stage = 'ready'").fetchall() == [(1,)]


def main(agent, path, postgres):
    {"ddtrace": datadog, "newrelic": newrelic, "opentelemetry": opentelemetry}[agent]()
    from tests.support.callers import KINDS

    for store, dsn in [("sqlite3", f"sqlite:///{path}?driver=sqlite3"), ("postgres", postgres)]:
        kinds = [kind for its_store, kind in KINDS if its_store == store]
        asyncio.run(use_every_connection(dsn, kinds))
    use_django(path, postgres)


if __name__ == "__main__":
    main(*sys.argv[1:])
