import dataclasses
import json
import os
import pty
import socket
import subprocess
import sys
import sysconfig
import types
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from liteq._cli import main
from tests.support.helpers import sqlite_only
from tests.support.shop import stock, working

INSTALLED = os.path.join(sysconfig.get_path("scripts"), "liteq")


@pytest.fixture
def liteq(dsn):
    def run(*args, status=0):
        args = [str(arg) for arg in args]
        result = CliRunner().invoke(main, args, env={"LITEQ_DSN": dsn}, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert result.output.replace("\n", "").isprintable()
        return json.loads(result.stdout) if "--json" in args else result.output

    return run


def test_looking(app, liteq):
    j = stock(app)
    assert "No worker is running" in liteq("status")
    liteq("pause", "mail")
    with working(app):
        status, lines = liteq("status", "--json"), liteq("status").splitlines()
    assert status["counts"] == app.counts()
    assert status["oldest_ready_age"] > 0
    assert [worker["pid"] for worker in status["workers"]] == [os.getpid()]
    assert lines[1] == "1 waiting, 1 ready, 0 running, 1 done, 3 dead, 1 cancelled"
    assert lines[3:5] == [
        "QUEUE    WAITING  READY  RUNNING  DEAD  OLDEST READY",
        "default        0      0        0     3  -",
    ]
    assert lines[5].endswith("paused")
    assert lines[7].startswith("TASK (LAST 10m)")
    assert "0/10" in lines[-1]

    page = liteq("jobs", "--state", "dead", "--limit", 2)
    assert "KeyError: 'missing'" in page
    assert f"--before {j.dead.id}" in page
    rest = liteq("jobs", "--state", "dead", "--before", j.dead.id, "--json")
    assert [(job["id"], job["arguments"]) for job in rest] == [(j.declined.id, "'declined'")]
    assert liteq("jobs", "--older-than", "1h") == "No job matches.\n"

    shown = liteq("show", j.dead.id)
    for part in ("raise ValueError(note)", r"\x1b[2J", "1 of 4", "reserve = {'cents': 250}"):
        assert part in shown
    assert "liteq resume mail" in liteq("show", j.ready.id)
    assert liteq("show", j.done.id, "--json")["result"] == "'Hello, Ada'"
    why = liteq("show", j.waiting.id, "--json")["why"]
    assert [reason["cause"] for reason in why] == ["time", "paused", "no_worker"]


def test_changing(app, liteq):
    j = stock(app)
    assert liteq("retry", j.lost.id) == "Retried 1 job.\n"
    partly = liteq("cancel", j.lost.id, j.done.id, 999, status=1)
    assert f"Cancelled 1 job.\nSkipped {j.done.id} (done), 999 (no such job)" in partly

    refusal = liteq("purge", "--state", "dead", status=1)
    assert "purge 2 dead jobs" in refusal
    assert "Add --yes" in refusal
    purged = liteq("purge", "--state", "dead", "--yes", "--json")
    assert (purged["changed"], purged["skipped"]) == (2, [])

    assert "Did you mean 'mail'?" in liteq("pause", "mial")
    assert "was not paused. Paused now: mial" in liteq("resume", "mail")
    assert "Resumed" in liteq("resume", "mial")
    assert not any(queue.paused for queue in app.admin.status().queues)

    app.every(3600, name="sweep")(lambda: None)
    app.admin.run_now("sweep")
    for command, paused in [("pause", True), ("resume", False)]:
        assert liteq(command, "--schedule", "sweep", "--json")["paused"] is paused
        assert app.admin.schedules()[0].paused is paused


def test_pausing_several_queues(app, liteq):
    def paused():
        return [queue.name for queue in app.admin.status().queues if queue.paused]

    app.enqueue_many(app.ref("t").using(queue=queue).prepare() for queue in "abc")
    assert "the queues 'a', 'b'" in liteq("pause", "a, b")
    assert paused() == ["a", "b"]
    assert "is not a name" in liteq("pause", "c,\x1b", status=1)
    assert "'c' was not paused. Paused now: b" in liteq("resume", "a,c")
    assert "first used later" in liteq("pause", "*")
    assert paused() == ["a", "b", "c", "default"]
    app.pause("x,y")
    assert "Resumed the queue 'x,y'" in liteq("resume", "x,y")
    liteq("resume", "*")
    assert paused() == []


def test_enqueue_by_name(app, liteq):
    app.counts()
    words = ["007", "7", '"7"', "[1, null]", "a.example?b=c", "to=a@example.com", "n=1.5"]
    options = ["--queue", "mail", "--priority", 3, "--at", "2999-01-01T01:00+01:00"]
    first = liteq("enqueue", "send", *words, *options, "--unique-key", "k", "--json")
    job = app.job(first["id"]).info()
    assert job.arguments == "'007', 7, '7', [1, None], 'a.example?b=c', to='a@example.com', n=1.5"
    assert (job.queue, job.priority, job.due_at) == ("mail", 3, datetime(2999, 1, 1, tzinfo=UTC))
    assert "has this key already" in liteq("enqueue", "send", "--unique-key", "k")
    with working(app):
        assert "Did you mean 'hold'?" in liteq(
            "enqueue", "hodl", "--after", job.id, "--delay", "1h"
        )
    assert app.admin.jobs()[0].parents == (job.id,)


@dataclasses.dataclass
class Order:
    id: int


@sqlite_only
def test_enqueue_with_the_app_checks_and_converts(app, liteq, monkeypatch):
    @app.task(name="ship", queue="post")
    def ship(order: Order): ...

    app.counts()
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "shipping", types.SimpleNamespace(jobs=app))
    command = ("enqueue", "--app", "shipping:jobs")
    assert "Did you mean 'ship'?" in liteq(*command, "shp", status=1)
    assert "Did you mean 'order'?" in liteq(*command, "ship", "ordr=1", status=1)
    liteq(*command, "ship", '{"id": 4}')
    [job] = app.admin.jobs()
    assert job.queue == "post"
    assert job.arguments.endswith("Order(id=4)")


@sqlite_only
def test_backup_and_doctor(app, liteq, tmp_path):
    app.counts()
    assert "stranded jobs  ok" in liteq("doctor")
    app.ref("t").enqueue()
    assert liteq("doctor", "--json", status=1)[-1]["level"] == "fail"
    copy = tmp_path / "copy.db"
    assert liteq("backup", copy, "--json") == {"path": str(copy), "bytes": copy.stat().st_size}
    assert "--overwrite" in liteq("backup", copy, status=1)
    assert "Wrote" in liteq("backup", copy, "--overwrite")
    assert liteq("status", "--dsn", copy, "--json")["counts"]["ready"] == 1


@sqlite_only
def test_mistakes_get_advice(app, liteq):
    app.counts()
    for line, status, advice in [
        ("stauts", 2, "Did you mean 'status'?"),
        ("pause", 2, "--schedule NAME"),
        ("show 999", 1, "There is no job 999"),
        (f"show {2**70}", 1, "is not a job"),
        ("jobs --state ded", 1, "Did you mean 'dead'?"),
        ("jobs --limit 0", 1, "--limit=0"),
        ("purge --older-than soon", 1, "is not a duration"),
        ("cancel --yes", 1, "Say which jobs"),
        ("enqueue t {oops", 1, "starts like JSON"),
        ("enqueue t a=1 a=2", 1, "given twice"),
        ("enqueue t --at 2030-01-01", 1, "with its zone"),
        ("web --host 0.0.0.0", 1, "Set LITEQ_WEB_PASSWORD"),
        ("web --allowed-host ops.example.com", 1, "Set LITEQ_WEB_PASSWORD"),
    ]:
        assert advice in liteq(*line.split(), status=status), line
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --host or --port" in liteq(
            "web", "--port", taken.getsockname()[1], status=1
        )
    assert "s3cret" not in liteq("status", "postgresql://app:s3cret@db/shop", status=2)
    assert app.admin.jobs() == []


@sqlite_only
def test_a_mistyped_path_makes_no_database(liteq, tmp_path):
    for line in (
        *("status", "jobs", "show 1", "enqueue t", "retry 1", "cancel 1", "purge 1"),
        *("pause q", "resume q", "doctor"),
    ):
        assert "does not exist" in liteq(*line.split(), status=1), line
    assert "does not exist" in liteq("backup", tmp_path / "copy.db", status=1)
    assert os.listdir(tmp_path) == []


@sqlite_only
@pytest.mark.parametrize("missing", ["uvicorn", "a2wsgi"])
def test_a_missing_extra_says_how_to_install_it(liteq, monkeypatch, missing):
    for name in [name for name in sys.modules if name.startswith("liteq.contrib.web")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, missing, None)
    assert 'pip install ".[web]"' in liteq("web", status=1)


@sqlite_only
def test_the_installed_command_asks_only_at_a_terminal(app, dsn):
    app.enqueue_many(app.ref("t").prepare() for _ in range(3))

    def cancel(stdin):
        command = [INSTALLED, "cancel", "--task", "t", "--dsn", dsn, "--json"]
        return subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=60)

    def answering(answer):
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
            keys.write(answer)
            return cancel(stdin)

    piped, declined = cancel(subprocess.DEVNULL), answering(b"n\n")
    assert (piped.returncode, declined.returncode, app.counts()["ready"]) == (1, 1, 3)
    assert "Add --yes" in piped.stderr
    assert "Cancel 3 waiting or ready or running jobs" in declined.stderr
    assert json.loads(answering(b"y\n").stdout)["changed"] == 3


@sqlite_only
def test_json_has_metadata_that_json_cannot_hold(echo, liteq):
    metadata = {"n": [1], "file": Path("a"), "cells": {(0, 1): 2}, "odd": "\udc80", (1, 2): 3}
    job = echo.using(metadata=metadata).enqueue()
    shown = {"n": [1], "file": "a", "cells": {"(0, 1)": 2}, "odd": r"'\udc80'", "(1, 2)": 3}
    assert liteq("show", job.id, "--json")["metadata"] == shown
    assert [found["metadata"] for found in liteq("jobs", "--json")] == [shown]
