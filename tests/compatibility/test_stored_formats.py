"""Everything that is stored, or that passes between processes of different versions.

The expected values are those of the released code. A failure here means that a store or a running
worker of that release would be misread, so mend the code and leave the value. These tests use no
private name, and so they also run against the release.
"""

import dataclasses
import enum
import fcntl
import hashlib
import json
import os
import re
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import anyio
import apsw
import psycopg
import pydantic
import pytest

import liteq
from tests.support.helpers import postgres_only, sqlite_only, wait_for
from tests.support.operating import cli
from tests.support.sql import sql
from tests.support.workers import burst, errors, quiet_worker, reach

YEAR = 365 * 86400
ID = UUID("12345678-1234-5678-1234-567812345678")


class Colour(enum.Enum):
    RED = "r"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Sku(str):
    pass


@dataclasses.dataclass
class Point:
    x: int
    y: int


class Customer(pydantic.BaseModel):
    name: str
    vip: bool = False


class Upload(pydantic.BaseModel):
    path: Path


def identity(
    value: Colour | Access | Sku | Point | Customer | Upload | object,
) -> Colour | Access | Sku | Point | Customer | Upload | object:
    return value


def send(to, copies=1):
    pass


def columns(dsn, job, names, table="liteq_jobs"):
    [row] = sql(dsn, f"SELECT {names} FROM {table} WHERE id = {job.id}")
    return row


def meta(dsn):
    return dict(sql(dsn, "SELECT name, value FROM liteq_meta"))


# Arguments and results.

ENCODED = [
    ([None, True, 1, 1.5, "é", {"a": []}], '[null,true,1,1.5,"é",{"a":[]}]'),
    ("\ud800", '{"~str":"7aCA"}'),
    (2**64, '{"~int":"0x10000000000000000"}'),
    (float("-inf"), '{"~float":"-inf"}'),
    (b"\x00\xff", '{"~bytes":"AP8="}'),
    (bytearray(b"a"), '{"~bytearray":"YQ=="}'),
    ((1, 2), '{"~tuple":[1,2]}'),
    ({1}, '{"~set":[1]}'),
    (frozenset({1}), '{"~frozenset":[1]}'),
    ({1: "a"}, '{"~dict":[[1,"a"]]}'),
    ({"~set": 1}, '{"~dict":[["~set",1]]}'),
    (date(2031, 3, 3), '{"~date":"2031-03-03"}'),
    (time(12, 30), '{"~time":"12:30:00"}'),
    (datetime(2031, 3, 3, tzinfo=UTC), '{"~datetime":"2031-03-03T00:00:00+00:00"}'),
    (
        datetime(2031, 10, 26, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        '{"~datetime":["2031-10-26T02:30:00",1,"Europe/Berlin"]}',
    ),
    (timedelta(1, 2, 3), '{"~timedelta":[1,2,3]}'),
    (ID, '{"~uuid":"12345678-1234-5678-1234-567812345678"}'),
    (Decimal("9.90"), '{"~decimal":"9.90"}'),
    (Colour.RED, '{"~enum":["Colour","RED"]}'),
    (Access.READ | Access.WRITE, '{"~enum":["Access",3]}'),
    (Sku("a1"), '{"~subclass":["Sku","a1"]}'),
    (Point(1, 2), '{"~object":["Point",{"x":1,"y":2}]}'),
    (Customer(name="Ada"), '{"~object":["Customer",{"name":"Ada","vip":false},["vip"]]}'),
    (Upload(path=Path("a")), r'{"~pydantic":["Upload","{\"path\":\"a\"}"]}'),
]


def test_the_codecs_tags(app, dsn):
    task = app.task(identity, name="identity")
    jobs = [task.enqueue(value) for value, _ in ENCODED]
    burst(app)
    for job, (value, text) in zip(jobs, ENCODED, strict=True):
        assert columns(dsn, job, "payload, result") == (f"[[{text}],{{}}]", text)
        assert (type(job.result(0)), job.result(0)) == (type(value), value)


def test_a_call_keeps_its_keywords(app, dsn):
    job = app.task(send, name="send").enqueue("Ada", copies=2)
    assert columns(dsn, job, "payload") == ('[["Ada"],{"copies":2}]',)


def test_a_long_payload_lies_in_its_own_table(app, dsn):
    job = app.task(send, name="send").using(delay=60).enqueue("x" * 5000)
    assert columns(dsn, job, "payload") == ("",)
    assert sql(dsn, "SELECT job, body FROM liteq_payloads") == [
        (job.id, f'[["{"x" * 5000}"],{{}}]')
    ]


# Keys.


@sqlite_only
@pytest.mark.parametrize(
    ("args", "fingerprint"),
    [
        (["Ada"], "8f1e978a9a7399205700eb67292158e33180be3655578f9b0b5b3cac8fa96960"),
        (["Ada", 1], "8f1e978a9a7399205700eb67292158e33180be3655578f9b0b5b3cac8fa96960"),
        (["Zoë", 2], "a0b21106e904587875da6cef116838d358499cc1cf9a16ee47731d73af6e48f6"),
        (
            [{"b": {3, 1, 2}, "a": (-0.0, 1e22), 7: b"x"}],
            "a0e435fb0386d224594165b644ed3b12634827d395c82dc26439077042f5a559",
        ),
        (
            [[Decimal("9.90"), datetime(2031, 3, 3, 9, tzinfo=ZoneInfo("Asia/Tokyo")), ID]],
            "9267e330af9941d38de2c2439886848c50b2c33c937bd5f267a674d6e2f5f12a",
        ),
    ],
)
def test_the_fingerprint_of_a_unique_call(app, dsn, args, fingerprint):
    job = app.task(send, name="send", unique=True).enqueue(*args)
    assert columns(dsn, job, "unique_key") == (fingerprint,)


@sqlite_only
def test_the_fingerprint_of_a_record(app, dsn):
    job = app.task(identity, name="identity", unique=True).enqueue(Customer(name="Ada"))
    fingerprint = "754bf67dba37fccd9ecf805aacededca8a349ba69a02d0331993c7decfe79399"
    assert columns(dsn, job, "unique_key") == (fingerprint,)


KEYS = [
    ("acme", "acme"),
    (42, "42"),
    (True, "1"),
    (1.5, "1.5"),
    (b"a", "b'a'"),
    (Colour.RED, "Colour.RED"),
    (ID, "12345678-1234-5678-1234-567812345678"),
    (Decimal("9.90"), "9.90"),
    (date(2031, 3, 3), "2031-03-03"),
    (("acme", 7, None), "['acme', '7', 'None']"),
    ("k" * 120, "k" * 120),
    ("k" * 121, "sha256:41cab6bc48d894321e1a1cb07d8ca25f74acf04562963a1c066a755a67921cfe"),
    ("a\tb", "sha256:894891f8b78a9945b0aa07e70d5f71f10b1f1990af127de561cc0ac36024c188"),
    ("\ud800", "sha256:fb3d435851b285a9c1dedadb318b5399d4769d64a30baaf8cf0db9071ad0a71c"),
]


def test_the_text_of_keys_and_gates(app, dsn):
    limit = liteq.Limit(running=1, key=lambda value: value)
    task = app.task(identity, name="sync", limit=limit)
    for key, text in KEYS:
        job = task.using(unique_key=key).enqueue(key)
        assert columns(dsn, job, "unique_key, gate") == (text, f"sync\t{text}")


@pytest.mark.parametrize(
    ("limit", "gate", "rule"),
    [
        ({"running": 2}, "send\t", '{"running":2,"window":0.0}'),
        ({"rate": "3/10s", "name": "smtp"}, "smtp\t", '{"starts":3,"window":10.0}'),
        (
            {"running": 1, "name": "smtp", "key": lambda to: to},
            "smtp\tAda",
            '{"running":1,"window":0.0}',
        ),
    ],
)
def test_a_limited_job(app, dsn, limit, gate, rule):
    job = app.task(send, name="send", limit=liteq.Limit(**limit)).enqueue("Ada")
    assert columns(dsn, job, "stage, gate, extras") == ("held", gate, f'{{"rule":{rule}}}')
    assert (gate, None) in sql(dsn, "SELECT gate, job FROM liteq_nudges")
    burst(app)
    assert sql(dsn, "SELECT gate FROM liteq_starts") == [(gate,)] * ("rate" in limit)


# A job's row.


def test_a_plain_job(app, dsn):
    job = app.task(send, name="send").enqueue("Ada")
    names = "stage, task, queue, priority, pin, gate, unique_key, plain, extras"
    assert columns(dsn, job, names) == ("ready", "send", "default", 0, 0, None, None, True, None)


def test_a_job_with_every_option(app, dsn):
    parent = app.ref("parent").using(run_at=datetime(2131, 3, 3, tzinfo=UTC)).enqueue()
    task = app.task(send, name="send", keep=60, worker=2)
    options = {"retries": 3, "timeout": 30, "metadata": {"by": (1,)}, "regardless": True}
    job = task.using(after=parent, queue="mail", priority=5, **options).enqueue("Ada")

    assert columns(dsn, parent, "stage, due_at") == ("delayed", 5085936000.0)
    assert columns(dsn, job, "stage, queue, priority, pin") == ("blocked", "mail", 5, 2)
    assert columns(dsn, job, "extras") == (
        r'{"retries":3,"timeout":30.0,"keep":60.0,"metadata":"{\"by\":{\"~tuple\":[1]}}",'
        f'"parents":[{parent.id}],"regardless":true}}',
    )
    links = sql(dsn, "SELECT child, parent, pending FROM liteq_links")
    assert links == [(job.id, parent.id, True)]
    assert sql(dsn, "SELECT gate, job FROM liteq_nudges") == [(None, job.id)]


def test_a_dead_jobs_failure_progress_and_steps(app, dsn):
    @app.task(name="charge", retries=0)
    def charge():
        assert columns(dsn, job, "stage") == ("running",)
        liteq.current_job().step("reserve", lambda: (250, "EUR"))
        liteq.current_job().progress(1, 4)
        raise ValueError("declined")

    job = charge.enqueue()
    burst(app)
    names = "error_type, error_message, progress, worker, errors"
    *facts, worker_id, stored = columns(dsn, job, names, "liteq_dead_jobs")
    assert facts == ["ValueError", "declined", "[1,4]"]
    [failure] = json.loads(stored)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", failure.pop("at"))
    assert failure.pop("traceback").endswith("ValueError: declined\n")
    assert failure == {
        "type": "ValueError",
        "message": "declined",
        "attempt": 1,
        "worker": worker_id,
    }
    steps = sql(dsn, "SELECT job, name, result FROM liteq_steps")
    assert steps == [(job.id, "reserve", '{"~tuple":[250,"EUR"]}')]


@sqlite_only
def test_the_names_of_failures(app, dsn):
    @app.task(name="abort")
    def abort():
        raise liteq.Abort("no")

    @app.task(name="slow", timeout=0.01, retries=0)
    async def slow():
        await anyio.sleep_forever()

    unstorable = app.task(lambda: object(), name="unstorable")
    jobs = {
        "Abort": abort.enqueue(),
        "JobTimeout": slow.enqueue(),
        "ResultUnavailable": unstorable.enqueue(),
        "JobCancelled": abort.enqueue(),
        "UnreadableJob": abort.enqueue(),
    }
    jobs["JobCancelled"].cancel()
    sql(dsn, f"UPDATE liteq_jobs SET payload = '{{' WHERE id = {jobs['UnreadableJob'].id}")
    burst(app)
    assert {name: errors(job) for name, job in jobs.items()} == {name: [name] for name in jobs}
    stages = [columns(dsn, jobs[name], "stage") for name in ("ResultUnavailable", "JobCancelled")]
    assert stages == [("done",), ("cancelled",)]


@sqlite_only
def test_the_names_of_crashes(project):
    project.write("""
        @jobs.task(executor="process")
        def crash():
            if liteq.current_job().attempt == 1:
                os._exit(1)
            if liteq.current_job().attempt == 2:
                os.kill(os.getppid(), signal.SIGKILL)
                signal.pause()
    """)
    job = project.enqueue("crash")
    project.worker(wait=False).wait(60)
    project.worker()
    reach(job, "done")
    assert errors(job) == ["ProcessCrashed", "WorkerCrashed"]


@sqlite_only
def test_the_trace_context_travels_as_metadata(app, dsn):
    from opentelemetry.sdk.trace import TracerProvider

    from liteq.contrib import otel

    otel.instrument(app, tracer_provider=TracerProvider(shutdown_on_exit=False))
    metadata = app.task(send, name="send").enqueue("Ada").info().metadata
    assert {key: list(value) for key, value in metadata.items()} == {"otel": ["traceparent"]}


# Counters.


def test_the_names_of_counters(app, dsn):
    seen = []

    @app.task(name="t", retries=0, timeout=0.01)
    async def task(how):
        seen.append(how)
        if how == "snooze" and seen.count(how) == 1:
            raise liteq.Snooze(0)
        if how == "hang":
            await anyio.sleep_forever()

    task.using(timeout=60).enqueue("snooze")
    task.enqueue("hang")
    with quiet_worker(app):
        cancelled = task.using(timeout=60).enqueue("hang")
        wait_for(lambda: len(seen) == 4)
        cancelled.cancel()
        wait_for(
            lambda: [app.counts()[state] for state in ("done", "dead", "cancelled")] == [1] * 3
        )

    totals = "SELECT name, value FROM liteq_stats WHERE (period, queue, task) = (0, 'default', 't')"
    counters = dict(sql(dsn, totals))
    buckets = {name: counters.pop(name) for name in list(counters) if name.startswith("within")}
    bounds = ["0.005", "0.025", "0.1", "0.5", "1", "5", "30", "120", "600", "3600", "inf"]
    assert buckets.keys() <= {f"within {bound}" for bound in bounds}
    assert sum(buckets.values()) == counters.pop("runs") == 4
    assert min(counters.pop("waited"), counters.pop("seconds")) > 0
    once = ["done", "failed", "dead", "timeouts", "cancelled", "released"]
    assert counters == dict.fromkeys(once, 1)
    history = sql(dsn, "SELECT period % 10, queue, task, name FROM liteq_stats WHERE period > 0")
    assert set(history) == {(0, "", "", name) for name in ("runs", "done", "failed", "waited")}


@sqlite_only
def test_the_counter_of_skipped_ticks(app, dsn):
    app.every(0.01, name="t", queue="unserved")(lambda: None)
    with quiet_worker(app, queues=["default"]):
        wait_for(lambda: sql(dsn, "SELECT 1 FROM liteq_schedules WHERE skipped > 0"))
    assert sql(dsn, "SELECT queue, task, name FROM liteq_stats") == [("unserved", "t", "skipped")]


# Schedules.


def test_a_schedules_texts_and_edition(app, dsn):
    app.every(YEAR, name="yearly")(lambda: None)
    app.every(86400.5, name="odd")(lambda: None)
    task = app.task(send, name="send", unique=True, limit=liteq.Limit(running=1))
    policy = {"catch_up": "all", "overlap": "allow", "jitter": 5, "expires": 60, "worker": 1}
    app.cron("0 3 29 2 *", "Europe/Berlin", name="leap", args=["Ada"], **policy)(task)

    with quiet_worker(app):
        [(edition,)] = wait_for(
            lambda: sql(dsn, "SELECT edition FROM liteq_workers WHERE edition <> ''")
        )
        names = "name, timing, declared_by, definition"
        rows = wait_for(lambda: sql(dsn, f"SELECT {names} FROM liteq_schedules ORDER BY 1"))
    assert edition == "e1ea9c0494d2f333"
    assert [row[:3] for row in rows] == [
        ("leap", "cron 0 3 29 2 * Europe/Berlin", edition),
        ("odd", "every 86400.5s", edition),
        ("yearly", "every 31536000s", edition),
    ]
    assert rows[0][3] == (
        '{"job":{"task":"send","queue":"default","priority":0,"payload":"[[\\"Ada\\"],{}]","pin":1,'
        '"extras":{"retries":0,"rule":{"running":1,"window":0.0},"schedule":"leap"},'
        '"simple":false,"delay":0.0,"run_at":null,"expires_in":60.0,"expires_at":null,'
        '"gate":"send\\t",'
        '"unique_key":"8f1e978a9a7399205700eb67292158e33180be3655578f9b0b5b3cac8fa96960"},'
        '"catch_up":"all","overlap":"allow","jitter":5.0}'
    )
    assert rows[2][3] == (
        '{"job":{"task":"yearly","queue":"default","priority":0,"payload":"[[],{}]","pin":0,'
        '"extras":{"schedule":"yearly"},"simple":true,"delay":0.0,"run_at":null,'
        '"expires_in":null,"expires_at":null,"gate":null,"unique_key":null},'
        '"catch_up":"latest","overlap":"skip","jitter":0.0}'
    )


@sqlite_only
def test_the_slot_that_owns_a_schedule(app):
    for name in "abcdefgh":
        app.every(YEAR, name=name)(lambda: None)
    with quiet_worker(app), quiet_worker(app), quiet_worker(app):
        wait_for(lambda: len(app.admin.status().workers) == 3)
        assert [schedule.slot for schedule in app.admin.schedules()] == [1, 3, 1, 1, 1, 3, 2, 1]


@sqlite_only
def test_a_ticks_share_of_the_jitter(app, dsn):
    """Of a jitter of 900 years, these ticks of 2001 get either under 20 years or over 800."""
    early, late = ["t14", "t113", "t236"], ["t12", "t22", "t26"]
    for name in early + late:
        app.every(999 * YEAR, name=name, jitter=900 * YEAR)(lambda: None)
    with quiet_worker(app):
        wait_for(lambda: sql(dsn, "SELECT 1 FROM liteq_schedules"))
    sql(dsn, "UPDATE liteq_schedules SET next_at = 1000000000.0")
    with quiet_worker(app):
        wait_for(lambda: app.counts()["done"] >= len(early))
    assert sorted(job.schedule for job in app.admin.jobs()) == sorted(early)


# Workers.


def test_a_workers_row(app, dsn, monkeypatch):
    monkeypatch.setenv("LITEQ_ISOLATED_WORKERS", "2")
    app.task(send, name="send", aliases=["mail"])
    with quiet_worker(app, concurrency=3, queues=["b", "a"]):
        query = "SELECT id, slot, locked, profile FROM liteq_workers"
        [(worker_id, slot, locked, profile)] = wait_for(lambda: sql(dsn, query))
    assert re.fullmatch("[0-9a-f]{14}", worker_id)
    assert (slot, locked) == (1, True)
    released = {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "concurrency": 3,
        "queues": ["a", "b"],
        "tasks": ["mail", "send"],
        "isolated_slots": [2],
    }
    # The release ignores a field that it does not know.
    assert {name: json.loads(profile)[name] for name in released} == released


@contextmanager
def registered_worker(app, dsn):
    with quiet_worker(app):
        yield wait_for(lambda: sql(dsn, "SELECT id FROM liteq_workers"))[0][0]


@pytest.mark.parametrize("name", ["jobs.db", "long" * 25])
def test_a_workers_socket_and_lock_file(tmp_path, name):
    path = str(tmp_path / name)
    sockets = f"{path}-liteq"
    if name != "jobs.db":
        sockets = f"/tmp/liteq-{hashlib.sha256(path.encode()).hexdigest()[:24]}"
    with closing(liteq.App(path)) as app:
        app.counts()
        with registered_worker(app, path) as worker_id:
            assert stat.S_ISSOCK(os.stat(f"{sockets}/{worker_id}.sock").st_mode)
            with open(f"{path}-liteq/{worker_id}.lock") as lock, pytest.raises(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    os.rmdir(sockets)


@postgres_only
def test_a_workers_advisory_lock(app, dsn):
    held = """SELECT classid::bigint << 32 | objid::bigint, mode FROM pg_locks
        WHERE locktype = 'advisory' AND objsubid = 1"""
    with registered_worker(app, dsn) as worker_id:
        assert (int(worker_id, 16), "ShareLock") in sql(dsn, held)


# Wakeups.

CHANNEL = "liteq_1488569535"


@contextmanager
def listening(dsn, channel=CHANNEL):
    """Listen as a worker does. Yields a function that returns the numbers newly heard."""
    if dsn.startswith("postgres"):
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute(f"LISTEN {channel}")
            yield lambda: [int(notice.payload) for notice in connection.notifies(timeout=0.001)]
        return
    os.makedirs(f"{dsn}-liteq", exist_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"{dsn}-liteq/0123456789abcd.sock")

        def drain():
            heard = []
            with suppress(BlockingIOError):
                while True:
                    heard.append(ord(receiver.recv(16, socket.MSG_DONTWAIT)))
            return heard

        yield drain


def test_the_values_of_wakeups(app, dsn):
    app.every(YEAR, name="yearly")(lambda: None)
    task = app.task(send, name="send")
    app.counts()
    with listening(dsn) as heard:
        job = task.enqueue("Ada")
        assert wait_for(heard) == [1]
        job.cancel()
        assert wait_for(heard) == [1 | 4]
        app.pause(schedule="yearly")
        assert wait_for(heard) == [8]

        def stream():
            for _ in range(200):
                task.enqueue("Ada")
            return set(heard()) - {1}

        assert wait_for(stream) == {1 | 16}


def test_the_wakeup_from_a_callers_transaction(app, dsn):
    on_postgres = dsn.startswith("postgres")
    app.counts()
    with (
        listening(dsn) as heard,
        closing(psycopg.connect(dsn) if on_postgres else apsw.Connection(dsn)) as connection,
    ):
        with connection:
            app.ref("send").using(connection=connection).enqueue()
        assert wait_for(heard) == [1 if on_postgres else 2]


def test_the_channel_of_a_schema(empty_postgres):
    app = liteq.App(empty_postgres, schema="jobs", migrate=True)
    with closing(app), listening(empty_postgres, "liteq_1354138227") as heard:
        app.ref("send").enqueue()
        assert wait_for(heard) == [1]


# Locks that make transactions take turns on Postgres.


def cancel_a_job(app, dsn):
    app.ref("send").enqueue().cancel()


def enqueue_two_keys(app, dsn):
    app.enqueue_many(app.ref("send").using(unique_key=key).prepare() for key in "ab")


def run_a_job(app, dsn):
    app.task(send, name="send").enqueue("Ada")
    burst(app)


def pause_a_schedule(app, dsn):
    app.every(YEAR, name="yearly")(lambda: None)
    app.pause(schedule="yearly")


@postgres_only
@pytest.mark.parametrize(
    ("key", "action"),
    [
        pytest.param(1941999097, cancel_a_job, id="advance"),
        pytest.param(79823999, enqueue_two_keys, id="unique keys"),
        pytest.param(1681529576, run_a_job, id="slots"),
        pytest.param(732148693, run_a_job, id="stats"),
        pytest.param(413003335, pause_a_schedule, id="schedules"),
        pytest.param(1185313752, lambda app, dsn: cli("migrate", "--dsn", dsn), id="migrate"),
        pytest.param(2006916028, lambda app, dsn: cli("move", "--unfence", dsn), id="move"),
    ],
)
def test_the_key_of_a_lock(app, dsn, key, action):
    waiting = "SELECT classid, objid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    ours = f"{waiting} AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as pool, psycopg.connect(dsn, autocommit=True) as holder:
        holder.execute(f"SELECT pg_advisory_lock(1488569535, {key})")
        acting = pool.submit(action, app, dsn)
        found = wait_for(lambda: holder.execute(ours).fetchall() or acting.done())
    acting.result()
    assert found == [(1488569535, key)]


# What a store says of itself.


def test_the_meta_of_a_new_store(app, dsn):
    app.counts()
    found = meta(dsn)
    assert int(found["version"]) >= 1
    assert found["oldest_code"] == "1"
    assert re.fullmatch("[0-9a-f-]{32,36}", found["store_id"])


@pytest.mark.parametrize("driver", ["apsw", "sqlite3"])
def test_a_file_records_its_driver(sqlite_dsn, driver):
    with closing(liteq.App(f"sqlite:///{sqlite_dsn}?driver={driver}")) as app:
        app.counts()
    assert meta(sqlite_dsn)["driver"] == driver


def test_the_marks_of_a_move(sqlite_dsn, empty_postgres):
    with closing(liteq.App(sqlite_dsn)) as app:
        app.ref("send").enqueue()
    cli("migrate", "--dsn", empty_postgres)
    cli("move", sqlite_dsn, empty_postgres)

    source, target = meta(sqlite_dsn), meta(empty_postgres)
    assert source["move_id"] == target["received_move"]
    assert source["moved_to_id"] == target["store_id"]
    assert source["moved_to"].startswith("postgresql://")
    triggers = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'liteq_jobs'"
    fence = {(f"liteq_fence_{event}_liteq_jobs",) for event in ("insert", "update", "delete")}
    assert fence <= set(sql(sqlite_dsn, triggers))


def test_the_marks_of_an_unfinished_move(empty_postgres):
    cli("migrate", "--dsn", empty_postgres)
    tables = "SELECT tablename FROM pg_tables WHERE tablename ~ '^liteq_(?!meta)'"
    for (table,) in sql(empty_postgres, tables):
        fence = "ADD CONSTRAINT liteq_move_is_unfinished CHECK (FALSE)"
        sql(empty_postgres, f"ALTER TABLE {table} {fence}")
    sql(empty_postgres, "INSERT INTO liteq_meta VALUES ('awaiting_move', 'jobs.db')")

    with closing(liteq.App(empty_postgres)) as app:
        with pytest.raises(liteq.StoreError, match="liteq move"):
            app.ref("send").enqueue()
        cli("move", "--unfence", empty_postgres)
        app.ref("send").enqueue()
    assert "awaiting_move" not in meta(empty_postgres)
