"""From Python 3.14, reading a signature evaluates annotations whose names may be undefined."""

import sys

from tests.support.helpers import sqlite_only

PROGRAM = """
from typing import TYPE_CHECKING
import django, django.conf, liteq, liteq.testing
if TYPE_CHECKING:
    from decimal import Decimal
    from liteq import CurrentJob

jobs, seen = liteq.App(), []

@jobs.around_job
def hook(job: CurrentJob):
    seen.append(job.task)
    yield

def halve(amount: Decimal | int) -> Decimal | int:
    return amount // 2

own = jobs.task(halve, name="own")
with liteq.testing.Sandbox(jobs) as sandbox:
    own.enqueue(4)
    sandbox.assert_enqueued(own, amount=4)
    sandbox.run()
assert seen == ["own"]

django.conf.settings.configure(
    INSTALLED_APPS=["liteq.contrib.django"],
    TASKS={"default": {"BACKEND": "liteq.contrib.django.Backend", "OPTIONS": {"dsn": "own.db"}}},
)
django.setup()
tasks = __import__("django.tasks" if django.VERSION >= (6,) else "django_tasks", fromlist=["task"])

@tasks.task
def double(amount: Decimal | int) -> Decimal | int:
    return amount * 2

result = double.enqueue(4)
liteq.Worker(liteq.contrib.django.get_app()).run(burst=True)
result.refresh()
assert result.return_value == 8
"""


@sqlite_only
def test_hooks_sandbox_and_django_accept_names_for_type_checkers(project):
    future = "" if sys.version_info >= (3, 14) else "from __future__ import annotations"
    (project.folder / "shop.py").write_text(future + PROGRAM)
    project.run("-c", "import shop")
