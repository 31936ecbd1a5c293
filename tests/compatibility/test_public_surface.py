"""What users can rely on is listed in public_surface.txt, and must keep working."""

import inspect
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import liteq
import liteq.admin
from tests.support import surface

PINNED = set(Path(__file__).with_name("public_surface.txt").read_text("utf-8").splitlines())

# The methods that never touch the store.
LOCAL = {
    liteq.App: {"configure", "task", "batched", "ref", "cron", "every", "load_schedule", "job"}
    | {"around_enqueue", "around_job", "worker_lifespan", "on_dead"},
    liteq.Task: {"prepare", "using"},
    liteq.Job: set(),
    liteq.CurrentJob: {"progress", "using"},
    liteq.admin.Admin: set(),
}


@pytest.fixture(scope="module")
def today():
    return set(surface.listing())


def test_nothing_public_has_gone_or_changed(today):
    if gone := sorted(PINNED - today):
        pytest.fail("Users rely on these, so bring them back:\n" + "\n".join(gone))


def test_everything_public_is_pinned(today):
    if new := sorted(today - PINNED):
        pytest.fail(
            "Make these private, or add them to public_surface.txt and docs/reference.md. "
            "A new parameter needs a default.\n" + "\n".join(new)
        )


@pytest.mark.parametrize("cls", LOCAL)
def test_each_call_that_touches_the_store_has_an_async_twin(cls):
    methods = dict(inspect.getmembers(cls, inspect.isfunction))
    public = {name for name in methods if not name.startswith("_")}
    is_async = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    twins = {name for name in public if any(test(methods[name]) for test in is_async)}
    assert twins == {f"a{name}" for name in public - twins - LOCAL[cls]}
    for name in twins:
        assert shape(methods[name]) == shape(methods[name[1:]]), name


def shape(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def test_all_that_admin_returns_can_be_imported():
    public = {getattr(module, name) for module in (liteq, liteq.admin) for name in module.__all__}
    methods = inspect.getmembers(liteq.admin.Admin, inspect.isfunction)
    pending, seen = [method.__annotations__["return"] for _, method in methods], set()
    while pending:
        kind = pending.pop()
        pending += typing.get_args(kind)
        kind = typing.get_origin(kind) or kind
        if inspect.isclass(kind) and kind.__module__.startswith("liteq") and kind not in seen:
            seen.add(kind)
            pending += inspect.get_annotations(kind).values()
    assert liteq.admin.QueueInfo in seen
    assert seen <= public


def test_dir_shows_every_name_and_loads_nothing_heavy():
    script = """
import sys, liteq
assert [name for name in dir(liteq) if name[0] != "_"] == sorted(liteq.__all__), dir(liteq)
heavy = {"liteq._worker", "liteq._admin", "anyio", "click", "croniter", "psycopg", "yaml"}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
