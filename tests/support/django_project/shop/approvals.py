"""Django's tasks as workflows that wait, under a worker and in a sandbox."""

from django.db import transaction

import liteq
from liteq.contrib.django import get_app
from shop.framework import tasks
from shop.models import Note

jobs = get_app()


@jobs.task
def read(note: int) -> str:
    return Note.objects.get(id=note).text


def write(text):
    return Note.objects.create(text=text).id


@tasks.task
def approve(text):
    job = liteq.current_job()
    [stored] = job.gather("read", [read.prepare(job.step("write", write, text))])
    with transaction.atomic():
        job.sleep("none", 0)
    return [stored, job.receive("verdict"), job.params]


@tasks.task
async def aapprove(text):
    job = liteq.current_job()
    await job.asleep("none", 0)
    return [*await job.agather("none", []), text, await job.areceive("verdict"), job.params]


@jobs.task
def wait_in_atomic():
    with transaction.atomic():
        liteq.current_job().gather("read", [read.prepare(write("undone"))])


def check_approvals(run):
    results = [approve.enqueue("draft"), aapprove.enqueue("draft")]
    run()
    for result in results:
        job = jobs.job(int(result.id))
        assert job.info().state == "waiting", job.info()
        with transaction.atomic():
            job.signal("verdict", "undone")
            transaction.set_rollback(True)
        with transaction.atomic():
            job.signal("verdict", "yes")
    run()
    for result in results:
        result.refresh()
        assert result.return_value == ["draft", "yes", {"text": "draft"}], result
    assert Note.objects.filter(text="draft").count() == 1


def check_a_wait_in_atomic(run):
    job = wait_in_atomic.enqueue()
    run()
    info = job.info()
    assert (info.state, Note.objects.filter(text="undone").count()) == ("dead", 0), info
    assert "gather('read') inside a transaction" in info.error
