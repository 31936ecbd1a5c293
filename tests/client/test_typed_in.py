"""Arguments, times and filters that are typed into a schedule file or a command."""

import enum
import re
import sys
import types
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Literal

import pytest

import liteq
from tests.support.helpers import sqlite_only
from tests.support.operating import cli, cli_json, opened


class Tier(enum.Enum):
    GOLD = "gold"


def report(
    since: date | None = None,
    at: datetime | None = None,
    days: list[date] | None = None,
    gap: timedelta | None = None,
    price: Decimal | None = None,
    force: bool = False,
    count: int = 0,
    tier: Tier | None = None,
    note: str | date = "",
    anything=None,
    version: str = "",
    ref: str | int | None = "",
    shard: Literal["1", "2"] = "1",
):
    pass


@pytest.fixture
def app(sqlite_dsn, monkeypatch):
    with opened(sqlite_dsn) as app:
        app.task(name="report")(report)
        app.counts()
        monkeypatch.setitem(sys.modules, "shop", types.SimpleNamespace(jobs=app))
        yield app


def load(app, path, name, text):
    path.write_text(f"a:\n  task: report\n  every: 5\n  kwargs:\n    {name}: {text}\n")
    app.load_schedule(path)


def enqueue(*words, status=0):
    return cli("enqueue", "--app", "shop:jobs", "report", *words, status=status)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("since", "2030-01-31", date(2030, 1, 31)),
        ("since", '"2030-01-31"', date(2030, 1, 31)),
        ("at", "2030-01-31 09:00:00 UTC", datetime(2030, 1, 31, 9, tzinfo=UTC)),
        ("days", '["2030-01-31"]', [date(2030, 1, 31)]),
        ("gap", "1h30m", timedelta(minutes=90)),
        ("price", '"1.10"', Decimal("1.10")),
        ("force", "False", False),
        ("count", '"7"', 7),
        ("tier", "gold", Tier.GOLD),
        ("note", "31 Jan", "31 Jan"),
        ("anything", '"2030-01-31"', "2030-01-31"),
        ("anything", "1.10", 1.1),
        ("price", "1.10", Decimal("1.10")),
        ("version", "1.10", "1.10"),
        ("version", "7", "7"),
        ("version", '"7"', "7"),
        ("version", "true", "true"),
        ("version", "2030-01-31", "2030-01-31"),
        ("ref", "1.10", "1.10"),
        ("ref", "7", 7),
        ("ref", "null", None),
        ("shard", "2", "2"),
    ],
)
def test_text_arrives_as_the_annotated_type(app, tmp_path, name, text, expected):
    received = []

    def record(**kwargs):
        received.append(kwargs)

    record.__wrapped__ = report
    app._core.definitions.clear()
    app.task(name="report")(record)
    load(app, tmp_path / "schedule.yml", name, text)
    app._core.store.jobs.enqueue([app._core.schedules["a"].job])
    enqueue(f"{name}={text}")
    liteq.Worker(app).run(burst=True)
    assert repr(received) == repr([{name: expected}] * 2)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("since", "31 Jan 2030", "annotated as date.*like 2030-01-31"),
        ("days", '["Monday"]', r"days\[0\] is annotated as date"),
        ("gap", "1M", "annotated as timedelta"),
        ("price", "a lot", "annotated as Decimal"),
        ("force", "maybe", "annotated as bool"),
        ("tier", "tin", "cannot be read as Tier"),
    ],
)
def test_text_that_is_not_of_that_type_is_refused(app, tmp_path, name, text, says):
    with pytest.raises(liteq.ConfigError, match=f"schedule.yml:4: .*{says}"):
        load(app, tmp_path / "schedule.yml", name, text)
    assert re.search(says, enqueue(f"{name}={text}", status=1))
    assert app.counts()["ready"] == 0


@pytest.mark.parametrize("text", ["1e3", "-0", " 7 ", "null", "[1]", "{oops", '"So," she said'])
def test_a_command_passes_text_as_it_was_typed(app, text):
    enqueue(f"version={text}")
    assert app.job(1).info().arguments == f"version={text!r}"


def test_without_the_app_a_number_that_changes_is_remarked_on(app, sqlite_dsn):
    said = cli("enqueue", "--dsn", sqlite_dsn, "report", "1.10", "2.5")
    assert re.findall(r"(\S+) was read as the number", said) == ["1.10"]


@sqlite_only
def test_a_type_that_is_imported_only_for_type_checkers_counts_too(project):
    (project.folder / "hidden.py").write_text(
        "from __future__ import annotations\n"
        "import typing, liteq\n"
        "if typing.TYPE_CHECKING:\n"
        "    from datetime import date\n"
        "    from http import HTTPMethod\n"
        "jobs = liteq.App()\n"
        "@jobs.task\n"
        "def show(day: date, how: HTTPMethod): print(repr(day), type(how).__name__)\n"
    )
    project.run("-m", "liteq", "migrate")
    project.run(
        "-m", "liteq", "enqueue", "--app", "hidden:jobs", "hidden.show", "2030-01-31", "GET"
    )
    output = project.run("-m", "liteq", "worker", "hidden:jobs", "--burst")
    assert "datetime.date(2030, 1, 31) HTTPMethod" in output


def test_every_time_that_is_printed_can_be_typed_back(app):
    app.cron("0 9 1 1 *", name="new year")(app.ref("report"))
    firing = cli("schedules", "--app", "shop:jobs", "--next", 1).strip().rpartition("  ")[2]
    enqueue("--at", firing)
    planned = app.job(1).info().scheduled_at
    assert f"{planned:%m-%d %H:%M %Z}" == "01-01 09:00 UTC"
    shown = re.search(r"Planned +(.*)", cli("show", 1, "--app", "shop:jobs"))[1]
    for text in (shown, cli_json("show", 1, "--app", "shop:jobs")["scheduled_at"]):
        job = cli_json("enqueue", "--app", "shop:jobs", "report", "--at", text)["id"]
        assert app.job(job).info().scheduled_at == planned
    assert "with its zone" in enqueue("--at", "2030-01-31 09:00", status=1)


def test_a_month_is_not_taken_for_a_minute(app):
    app.ref("report").enqueue().cancel()
    purge = ("purge", "--app", "shop:jobs", "--state", "Cancelled", "--yes", "--older-than")
    assert "minutes or months" in cli(*purge, "0M", status=1)
    assert "minutes or months" in enqueue("--delay", "1M", status=1)
    assert "Purged 0 jobs" in cli(*purge, "1m ago")
    assert "Purged 1 job" in cli(*purge, "0m")


@pytest.mark.parametrize("queue", ["*", "default,mail"])
def test_a_filter_says_that_it_has_no_patterns(app, queue):
    assert "one exact name" in cli("jobs", "--app", "shop:jobs", "--queue", queue)


def test_an_unexpanded_variable_is_no_password(app):
    env = {"LITEQ_WEB_PASSWORD": "${PASSWORD}"}
    assert "not expanded" in cli("web", "--app", "shop:jobs", "--port", 0, env=env, status=1)
