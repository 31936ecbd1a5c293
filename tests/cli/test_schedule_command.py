"""Loading a schedule file into an App, `liteq schedules`, and running a schedule by hand."""

import json
import sys
import types
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import liteq
from liteq._admin.schedules import report, run_now
from liteq._cli import main
from liteq._model.schedule import ScheduleWrite
from tests.support import schedules
from tests.support.helpers import sqlite_only
from tests.support.schedules import DAY, HOUR, NOON, idle

site = schedules.site

FILE = """\
nightly:
  task: shop.report
  cron: 0 3 * * MON-FRI
  tz: Europe/Berlin
  kwargs: {days: 7}
  worker: 1
  queue: reports
  timeout: 1h30m
"""


def shop(app):
    @app.task(name="shop.report")
    def weekly(days: int):
        return days

    return app


@pytest.fixture
def path(tmp_path):
    (tmp_path / "schedule.yml").write_text(FILE)
    return tmp_path / "schedule.yml"


def liteq_schedules(*args, status=0):
    result = CliRunner().invoke(main, ["schedules", *map(str, args)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_a_file_fires_with_its_options_and_is_listed_from_the_store_alone(site, dsn, path):
    app = shop(site.app())
    app.load_schedule(path)
    app.load_schedule(path)  # As an app factory that runs twice does.
    worker = site.start(app)
    site.pass_tick("nightly")
    assert site.client.job(1).result(30) == 7
    assert site.client.job(1).info().queue == "reports"
    assert json.loads(liteq_schedules("--dsn", dsn, "--json", "--next", 4).stdout) == [
        {
            "name": "nightly",
            "task": "shop.report",
            "timing": "cron 0 3 * * mon-fri Europe/Berlin",
            "slot": 1,
            "pinned": True,
            "stored": False,
            "paused": False,
            "live": True,
            "skipped": 0,
            "last_at": "2031-03-04T02:00:00Z",
            "last_job": 1,
            "last_outcome": "done",
            "next_firings": [f"2031-03-{day:02}T02:00:00Z" for day in (5, 6, 7, 10)],
        }
    ]
    lines = [" ".join(line.split()) for line in liteq_schedules("--dsn", dsn).stdout.splitlines()]
    assert lines[1].endswith("Berlin 1 (pinned) active 0 job 1 done Wed 2031-03-05 02:00:00 UTC")
    assert lines[2:] == ["Thu 2031-03-06 02:00:00 UTC", "Fri 2031-03-07 02:00:00 UTC"]
    worker.stop()
    assert "no worker" in liteq_schedules("--dsn", dsn).stdout
    app.pause(schedule="nightly")
    assert " ".join(liteq_schedules("--dsn", dsn).stdout.split()).endswith("paused 0 job 1 done -")


@pytest.mark.parametrize("store", ["sqlite_dsn", "empty_postgres"])
def test_schedules_are_listed_before_the_store_exists(store, request, path, monkeypatch):
    dsn = request.getfixturevalue(store)
    module = types.ModuleType("shop")
    module.jobs = shop(liteq.App(dsn))
    module.jobs.every(90, name="purge")(idle)
    monkeypatch.setitem(sys.modules, "shop", module)
    result = liteq_schedules("--app", "shop:jobs", "--schedule", path, "--json")
    found = [(s["name"], s["slot"], len(s["next_firings"])) for s in json.loads(result.stdout)]
    assert found == [("nightly", 1, 3), ("purge", None, 3)]
    assert "liteq migrate" in result.stderr
    assert "shop.report" in liteq_schedules("--dsn", dsn, "--schedule", path).stdout
    assert "liteq migrate" in liteq_schedules("--dsn", dsn, status=1).stderr
    assert list(Path(path).parent.iterdir()) == [path]
    path.write_text(FILE.replace("shop.report", "shop.reprot"))
    refused = liteq_schedules("--app", "shop:jobs", "--schedule", path, status=1)
    assert f"{path}:2: No task named 'shop.reprot'" in refused.stderr


def test_an_overdue_interval_keeps_its_beat_and_a_damaged_row_is_still_listed(site):
    app = site.app()
    app.every(HOUR, name="beat")(idle)
    app.every(HOUR, name="damaged")(idle)
    site.start(app).stop()
    site.store.schedules.write([ScheduleWrite(replace(site.row("damaged"), definition="{"))], "")
    site.sleep_until(NOON + DAY + HOUR / 2)
    beat, damaged = report(site.client._core, 1)
    [firing] = beat.next_firings
    assert firing.timestamp() == pytest.approx(site.row("beat").next_at + DAY, abs=0.001)
    assert (damaged.task, damaged.timing, damaged.next_firings) == (None, "every 3600s", ())
    with pytest.raises(liteq.ConfigError, match="no readable definition"):
        run_now(site.client._core, "damaged")


def test_run_now_takes_a_declared_or_a_stored_schedule_and_moves_no_tick(site, path):
    app = shop(site.app())
    app.load_schedule(path)
    first, second = run_now(app._core, "nightly"), run_now(app._core, "nightly")
    site.start(app)
    assert [app.job(job).result(30) for job in (first, second)] == [7, 7]
    third = run_now(site.client._core, "nightly")
    assert app.job(third).result(30) == 7
    [info] = report(site.client._core)
    assert (info.last_job, info.last_outcome, info.last_at) == (third, "done", None)
    assert info.next_firings[0] == datetime(2031, 3, 4, 2, tzinfo=UTC)
    with pytest.raises(liteq.ConfigError, match="Did you mean 'nightly'"):
        run_now(site.client._core, "nighlty")


@pytest.mark.parametrize(
    ("entry", "line", "message"),
    [
        ("task: shop.reprot\n  every: 5m", 10, "Did you mean 'shop.report'"),
        ("task: shop.report\n  every: 5m", 9, "days"),
        ("task: shop.report\n  every: 5m\n  kwargs: {dais: 1}", 12, "da"),
        ("task: shop.report\n  every: 5m\n  args: [1]\n  jitter: 1h", 13, "300 s apart"),
        ("task: shop.report\n  cron: 0 0 31 2 *", 11, "never fires"),
    ],
)
def test_one_bad_entry_refuses_the_file_with_its_line(path, entry, line, message):
    path.write_text(f"{FILE}other:\n  {entry}\n")
    app = shop(liteq.App())
    with pytest.raises(liteq.ConfigError, match=message) as refusal:
        app.load_schedule(path)
    assert str(refusal.value).startswith(f"{path}:{line}: ")
    assert app._core.schedules == {}


def test_an_empty_file_loads_with_a_warning(path, caplog):
    path.write_text("")
    liteq.App().load_schedule(path)
    assert "holds no schedule" in caplog.text


@sqlite_only
def test_the_worker_refuses_a_bad_file_without_a_traceback(project):
    project.write("")
    (project.folder / "bad.yml").write_text("a:\n  task: x\n  cron: */5 * * * *\n")
    output = project.run("-m", "liteq", "worker", "myapp:jobs", "--schedule", "bad.yml", status=1)
    assert output.startswith("Error: bad.yml:3: ")
    assert "in quotes" in output
