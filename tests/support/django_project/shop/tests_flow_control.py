"""Each kind of flow control on Django's tasks. Run by `manage.py test`."""

from django.db import transaction
from django.test import TestCase

import liteq
from liteq.contrib.django import options
from liteq.contrib.django.testing import Sandbox
from shop.models import Note
from shop.tasks import jobs, task


def notes():
    return "".join(note.text for note in Note.objects.order_by("id") if len(note.text) == 1)


def rate_of(tenant):
    return f"{Note.objects.filter(text=f'paid by {tenant}').count() + 1}/h"


@task(takes_context=True)
@options(fair=lambda tenant: tenant)
def in_turn(context, tenant):
    Note.objects.create(text=tenant)


@task
@options(limit=[liteq.Limit(rate=rate_of, key=lambda tenant: tenant), liteq.Limit(running=5)])
def by_plan(tenant):
    Note.objects.create(text=tenant)


@task
@options(unique="waiting")
def again():
    if not notes():
        assert again.enqueue().id == again.enqueue().id
    Note.objects.create(text="x")


@task
@options(debounce=60, unique_key=lambda doc: doc)
def save(doc, text):
    return text


@jobs.batched(size=3)
def write(texts: list[str]) -> list[int]:
    Note.objects.bulk_create(Note(text=text) for text in texts)
    return [len(texts)] * len(texts)


class FlowControl(TestCase):
    def test_keys_take_turns(self):
        with Sandbox() as sandbox:
            for tenant in "aaabb":
                in_turn.enqueue(tenant)
            sandbox.run()
        assert notes() == "ababa"

    def test_a_limits_number_can_come_from_the_orm(self):
        Note.objects.create(text="paid by b")
        with Sandbox() as sandbox:
            for tenant in "aaabbb":
                by_plan.enqueue(tenant=tenant)
            sandbox.run()
        assert sorted(notes()) == ["a", "b", "b"]

    def test_an_edit_during_the_job_gets_one_more(self):
        with Sandbox() as sandbox:
            again.enqueue()
            sandbox.run(raise_errors=True)
        assert notes() == "xx"

    def test_a_debounced_result_has_the_last_arguments(self):
        with Sandbox() as sandbox:
            first, second = save.enqueue(1, "old"), save.enqueue(1, "new")
            sandbox.run(until=61)
            first.refresh()
        assert (first.id, first.return_value) == (second.id, "new")
        assert second.args == [1, "new"]

    def test_an_edit_that_is_rolled_back_leaves_the_debounced_job_as_it_was(self):
        result = save.enqueue(1, "kept")
        with transaction.atomic():
            assert save.enqueue(1, "undone").id == result.id
            transaction.set_rollback(True)
        assert save.get_result(result.id).args == [1, "kept"]

    def test_items_share_a_call(self):
        with Sandbox() as sandbox:
            items = [write.enqueue(text) for text in "abcd"]
            sandbox.run()
            assert [item.result(0) for item in items] == [3, 3, 3, 1]
        assert notes() == "abcd"
