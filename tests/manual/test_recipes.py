"""The recipes do what their page says, with the real libraries."""

import json

import pytest

from tests.manual.pages import ROOT
from tests.manual.test_blocks import blocks
from tests.support.project import Project

# Sentry's events go to a list, and nothing is sent anywhere.
BEFORE = """
import functools, sentry_sdk
events = []

class Local(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        events.extend(filter(None, [envelope.get_event()]))

sentry_sdk.init = functools.partial(sentry_sdk.init, "http://key@127.0.0.1/1", transport=Local)
"""

AFTER = """
import json, pathlib, sqlite3
shop = sqlite3.connect("shop.db")
shop.execute("CREATE TABLE orders (item)")

def end(item):
    structlog.get_logger().info("ordered", item=item)
    sentry_sdk.add_breadcrumb(message=item, type="step")
    if "fails" in item:
        raise ValueError(item)
    if "snoozes" in item:
        raise liteq.Snooze(60)

@jobs.task(name="order", retries=1, backoff=0)
def order(item):
    place_order(item)
    end(item)

@jobs.task(name="aorder", retries=0)
async def aorder(item):
    await asession.get().execute(text("INSERT INTO orders VALUES (:item)"), {"item": item})
    end(item)

for ending in ("works", "fails", "snoozes"):
    order.enqueue(ending)
    aorder.enqueue(f"async {ending}")
liteq.Worker(jobs).run(burst=True)
orders = sorted(item for (item,) in shop.execute("SELECT item FROM orders"))
pathlib.Path("found.json").write_text(json.dumps({"orders": orders, "events": events}))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    page = blocks(ROOT / "docs/recipes.md", "python")
    (folder / "page.py").write_text("\n".join([BEFORE, *page, AFTER]))
    with Project(folder, str(folder / "jobs.db")) as project:
        lines = [json.loads(line) for line in project.run("page.py").splitlines()]
    return json.loads((folder / "found.json").read_text()) | {"lines": lines}


def test_sentry_gets_one_event_for_each_failed_attempt(found):
    seen = [
        (
            event["tags"]["task"],
            event["contexts"]["job"]["attempt"],
            event["exception"]["values"][-1]["value"],
            [c["message"] for c in event["breadcrumbs"]["values"] if c["type"] == "step"],
        )
        for event in found["events"]
    ]
    assert sorted(seen) == [
        ("aorder", 1, "async fails", ["async fails"]),
        ("order", 1, "fails", ["fails"]),
        ("order", 2, "fails", ["fails"]),
    ]


def test_structlog_names_the_job_in_its_lines_and_in_liteqs(found):
    assert {"event": "ordered", "item": "works", "task": "order", "job_id": 1} in found["lines"]
    dead = [line for line in found["lines"] if line.get("level") == "error"]
    assert sorted((line["task"], line["job_id"]) for line in dead) == [("aorder", 4), ("order", 3)]
    assert all("ValueError" in line["exception"] for line in dead)


def test_only_a_job_that_returns_commits(found):
    assert found["orders"] == ["async works", "works"]
