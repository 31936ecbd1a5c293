"""A limit whose key is read from the database, and how it must fare under a worker."""

import os
from contextlib import closing, suppress

from django.db import connection
from psycopg import Error

import liteq
from liteq.contrib.django import get_app
from shop.models import Note

jobs = get_app()


def account_of(note_id):
    account = Note.objects.get(id=note_id).text
    if account == "drops the connection" and connection.vendor == "postgresql":
        with suppress(Error):  # On the driver's connection, so that Django does not know.
            connection.connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    return account


@jobs.task(name="sync", limit=liteq.Limit(running=1, key=account_of), retries=0)
def sync(note_id):
    return note_id


def check_keys(work):
    notes = [Note.objects.create(text=account) for account in "aab"]
    made = [sync.enqueue(note.id) for note in notes]
    notes += [Note.objects.create(text=account) for account in ("drops the connection", "a")]
    with closing(liteq.App(os.environ["LITEQ_DSN"])) as outsider:  # It leaves keys to the worker.
        made += [jobs.job(outsider.ref("sync").enqueue(note.id).id) for note in notes[3:]]
    work()
    assert [job.result(0) for job in made] == [note.id for note in notes]
