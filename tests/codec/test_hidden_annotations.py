"""Annotations whose names are imported under TYPE_CHECKING, across real processes."""

import textwrap

import pytest

from liteq import Worker
from tests.support.helpers import sqlite_only

pytestmark = sqlite_only

FILES = {
    "shop/__init__.py": "",
    "shop/plans.py": """
        import enum
        class Plan(enum.StrEnum):
            PRO = "pro"
        class Level(enum.IntEnum):
            HIGH = 2
        class Colour(enum.Enum):
            RED = "red"
        class Sku(str): ...
    """,
    "shop/orders.py": """
        from __future__ import annotations
        import dataclasses, typing
        from shop import tasks  # The cycle that the guard is there for.
        if typing.TYPE_CHECKING:
            from .plans import Plan as Tier
        @dataclasses.dataclass
        class Order:
            plan: Tier
    """,
    "shop/tasks.py": """
        from __future__ import annotations
        from typing import TYPE_CHECKING
        import liteq
        if TYPE_CHECKING:
            from collections.abc import Sequence
            import shop.plans, shop.orders
            from not_installed import Stub
            from .plans import Colour, Level, Plan, Sku
            from .orders import Order
        jobs = liteq.App()
        task = jobs.task(retries=0)

        @task
        def show(value: Plan | Level | Colour | Sku | Sequence[Order] | Stub):
            return repr(value) + type(value).__name__

        @task
        def bill(plan: shop.plans.Plan, order: Order | None = None) -> list[Plan | Order]:
            return [plan, order]

        @task
        def lost(value: Stub):
            return type(value).__name__

        @jobs.every(60, args=["pro"], unique=True)
        def tick(plan: Plan | Order): ...

        def choose() -> dict[Plan, Colour]:
            from .plans import Colour, Plan
            return {Plan.PRO: Colour.RED}

        @jobs.task(retries=1, backoff=0)
        def replay():
            chosen = liteq.current_job().step("choose", choose)
            assert liteq.current_job().attempt == 2
            return repr(chosen)
    """,
}

PRODUCER = """
import subprocess, sys, liteq
from shop.tasks import *
assert "shop.orders" not in sys.modules and "shop.plans" not in sys.modules
from shop.plans import *
from shop.orders import Order

def results(*sent):
    subprocess.run([sys.executable, "-m", "liteq", "worker", "shop.tasks:jobs", "--burst"])
    return [job.result(0) for job in sent]
"""


@pytest.fixture
def produce(project):
    (project.folder / "shop").mkdir()
    for name, text in FILES.items():
        (project.folder / name).write_text(textwrap.dedent(text))
    return lambda code: project.run("-c", PRODUCER + textwrap.dedent(code))


def test_arguments_results_and_steps_arrive_as_sent(produce):
    said = produce("""
        values = [Plan.PRO, Level.HIGH, Colour.RED, Sku("a"), [Order(Plan.PRO)], "pro"]
        sent = [*map(show.enqueue, values), bill.enqueue(Plan.PRO, Order(Plan.PRO))]
        *shown, billed, replayed = results(*sent, replay.enqueue())
        assert shown == [repr(value) + type(value).__name__ for value in values], shown
        assert repr(billed) == repr([Plan.PRO, Order(Plan.PRO)]), billed
        assert replayed == repr({Plan.PRO: Colour.RED}), replayed
    """)
    assert "plain value" not in said


def test_a_plain_value_is_converted_or_else_passed_with_a_warning(produce):
    said = produce("""
        got = results(bill.enqueue("pro"), bill.enqueue("gold"))
        assert repr(got) == repr([[Plan.PRO, None], ["gold", None]]), got
    """)
    assert said.count("argument plan does not fit its annotation") == 1


def test_a_name_that_cannot_be_imported_is_reported(produce):
    said = produce("""
        assert results(lost.enqueue(Plan.PRO), lost.enqueue(Plan.PRO)) == ["str", "str"]
        try:
            lost.enqueue(Colour.RED)
        except liteq.ArgumentError as error:
            print("Refused:", error)
    """)
    assert said.count("argument value holds a 'Plan', which arrives as a plain value") == 1
    assert "Refused: Task 'shop.tasks.lost': argument value is of type Colour" in said
    assert said.count("No module named 'not_installed'") == 2


def test_a_worker_that_cannot_find_the_class_gets_the_plain_value(produce, project):
    produce("""
        bill.enqueue(Plan.PRO)
        hashed = bill._definition.signature.fingerprint
        assert hashed((Plan.PRO,), {}) == hashed(("pro",), {})
    """)
    project.app.task(lambda plan: plan, name="shop.tasks.bill")
    with Worker(project.app):
        assert project.app.job(1).result(30) == "pro"
