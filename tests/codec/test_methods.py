"""Tasks that are methods: each call is either right or refused."""

import dataclasses
import functools

import anyio
import pytest

import liteq
from liteq.testing import Sandbox
from tests.support.helpers import sqlite_only

jobs = liteq.App()
task = jobs.task(retries=0)
REMEDY = "is a method.*@staticmethod.*bound method"


@task
def elsewhere(to, subject="hello"):
    return to, subject


class Mailer:
    borrowed = elsewhere

    @task
    def send(self, to, subject="hello"):
        return to, subject

    @classmethod
    @task
    def digest(cls, to, subject="hello"):
        return cls.__name__, to, subject

    @staticmethod
    @task
    def static_outside(to, subject="hello"):
        return to, subject

    @task
    @staticmethod
    def static_inside(to, subject="hello"):
        return to, subject

    @staticmethod
    @task
    def classify(cls, subject="hello", other=None):
        return cls, subject

    @task
    def in_a_namespace(to, subject="hello"):
        return to, subject

    def plain(self, to, subject="hello"):
        return to, subject

    @classmethod
    def of_class(cls, to, subject="hello"):
        return to, subject


class Child(Mailer): ...


@dataclasses.dataclass
class Invoice:
    total: int

    @task
    def add(self: "Invoice", other: "Invoice | None" = None, tip=0):
        return self.total + (other.total if other else 0) + tip


unbound = jobs.task(Mailer.plain, name="unbound")
bound = jobs.task(Mailer().plain)
bound_to_class = jobs.task(Mailer.of_class)
partial = jobs.task(functools.partial(Mailer.plain, Mailer()), name="partial")


@pytest.fixture
def run():
    with Sandbox(jobs) as sandbox:

        def run(job):
            sandbox.run()
            return job.result(0)

        yield run


@pytest.mark.parametrize(
    "declared",
    [
        *(Mailer().borrowed, Mailer().in_a_namespace, Mailer.in_a_namespace, Mailer.classify),
        *(Mailer().static_outside, Mailer().static_inside, bound, bound_to_class, partial),
    ],
)
def test_a_task_that_needs_no_instance_runs(run, declared, caplog):
    assert declared("ann", "bill") == run(declared.enqueue("ann", "bill")) == ("ann", "bill")
    assert "is a method" not in caplog.text


@pytest.mark.parametrize(
    "method",
    [Mailer().send, Mailer.send, Mailer().send.using(priority=1), Child.digest, unbound],
)
def test_a_call_with_no_instance_is_refused(run, method):
    for call in (method.enqueue, method.prepare):
        for args, kwargs in [(("ann", "bill"), {}), (("ann",), {}), ((), {"to": "ann"})]:
            with pytest.raises(liteq.ArgumentError, match=REMEDY):
                call(*args, **kwargs)
    assert not any(jobs.counts().values())


def test_a_direct_call_is_bound():
    mailer = Mailer()
    calls = [
        mailer.send("ann", "bill"),
        mailer.send.using(delay=1)("ann", subject="bill"),
        Mailer.send(mailer, "ann", "bill"),
        mailer.send(mailer, "ann", "bill"),
    ]
    assert calls == [("ann", "bill")] * 4
    assert Child.digest("ann") == Child().digest("ann") == ("Child", "ann", "hello")


def test_a_storable_instance_can_be_passed_by_hand(run):
    first, second = Invoice(1), Invoice(10)
    assert run(Invoice.add.enqueue(first, second)) == 11
    assert run(first.add.enqueue(first, tip=2)) == 3
    for add in (first.add, first.add.using(priority=1)):
        with pytest.raises(liteq.ArgumentError, match=REMEDY):
            add.enqueue(second)


def test_a_placeholder_for_self_runs_with_one_warning(run, caplog):
    assert run(Mailer.send.enqueue(None, "ann")) == ("ann", "hello")
    assert run(Mailer.send.enqueue("", "ann", "bill")) == ("ann", "bill")
    assert caplog.text.count("takes the first argument of this call as its 'self'") == 1


def test_the_worker_refuses_what_a_producer_could_not_check(app):
    app.task(Mailer.plain, name="plain", retries=0)
    producer = liteq.App(app._core.config.dsn)
    job = producer.ref("plain").enqueue("ann", "bill")
    liteq.Worker(app).run(burst=True)
    with pytest.raises(liteq.JobFailed, match=REMEDY):
        job.result(0)
    producer.close()


def test_declarations_that_cannot_work_are_refused():
    app = liteq.App()
    for options in ({}, {"args": ["ann", "bill"]}):
        with pytest.raises(liteq.ArgumentError, match=REMEDY):
            app.every(60, **options)(Mailer.plain)
    with pytest.raises(liteq.ConfigError, match=r"Mailer.of_class is a classmethod.*Class.method"):
        app.task(vars(Mailer)["of_class"])
    with pytest.raises(liteq.ConfigError, match="is a generator"):
        app.task(staticmethod(lambda: (yield)), name="generator")


def test_an_async_staticmethod_is_cancelled_at_its_timeout(app):
    class Slow:
        @app.task(retries=0, timeout=0.01)
        @staticmethod
        async def wait():
            await anyio.sleep(5)

    with liteq.Worker(app), pytest.raises(liteq.JobFailed, match="JobTimeout"):
        Slow.wait.enqueue().result(30)


DJANGO = """
import django, django.conf
django.conf.settings.configure(
    INSTALLED_APPS=["liteq.contrib.django"] + ["django_tasks"] * (django.VERSION < (6,)),
    TASKS={"default": {
        "BACKEND": "liteq.contrib.django.Backend", "OPTIONS": {"dsn": os.environ["LITEQ_DSN"]},
    }},
)
django.setup()
from liteq.contrib.django._api import base

class Mailer:
    @base.task
    def send(self, to, subject="hello"): ...

Mailer().send.enqueue("ann", "bill")
"""


@sqlite_only
def test_a_django_task_on_a_method_is_refused_too(project):
    project.write(DJANGO)
    assert "'myapp.Mailer.send' is a method" in project.run("-c", "import myapp", status=1)
