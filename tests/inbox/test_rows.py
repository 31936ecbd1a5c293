"""What a row of liteq_inbox becomes."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

import liteq
from tests.support.helpers import every_driver, postgres_only, sqlite_only
from tests.support.operating import cli, opened
from tests.support.sql import sql
from tests.support.workers import burst, counts

NINE = datetime(2090, 1, 31, 9, tzinfo=UTC)


@dataclass
class Address:
    town: str


def infos(app):
    return [app.job(id).info() for id in range(1, sum(app.counts().values()) + 1)]


@pytest.fixture(autouse=True)
def _tables(app):
    app.counts()


@every_driver
def test_columns_are_optional_and_lie_over_the_tasks_options(app, put, dsn):
    app.task(lambda a=0, b=0: [a, b], name="pair", aliases=["old"], queue="own", priority=4)
    hooked = []
    app.around_enqueue(contextmanager(lambda job: iter([hooked.append(job)])))
    put("pair")
    put("pair", args="[1]", kwargs='{"b": {"~date": "x"}}', queue="other", priority=0)
    put("old", args=None, kwargs="null", queue=None, priority=None, run_at=None, unique_key=None)
    put("pair", args="", queue="", unique_key="k")
    put("pair", args="[2]", unique_key="k")
    burst(app)

    assert [(i.task, i.queue, i.priority, app.job(i.id).result(0)) for i in infos(app)] == [
        ("pair", "own", 4, [0, 0]),
        ("pair", "other", 0, [1, {"~date": "x"}]),
        ("pair", "own", 4, [0, 0]),
        ("pair", "own", 4, [0, 0]),
    ]
    assert hooked == sql(dsn, "SELECT id FROM liteq_inbox") == []


def test_values_are_read_as_the_annotations_ask(app, put):
    seen = []

    @app.task(name="bill")
    def bill(id: UUID, day: date, amount: Decimal, to: Address, count: int, note=None):
        seen.append((id, day, amount, to, count, note))

    id = UUID(int=7)
    rest = '{"amount": 19.90, "to": {"town": "Åre"}, "count": "3", "note": "2090-01-31"}'
    put("bill", args=f'["{id}", "2090-01-31"]', kwargs=rest)
    burst(app)
    assert seen == [(id, NINE.date(), Decimal("19.90"), Address("Åre"), 3, "2090-01-31")]


def test_paths_flags_and_seconds_are_read_too(app, put):
    seen = []

    @app.task(name="scan")
    def scan(file: Path, others: list[Path], year: Path | None, deep: bool, within: timedelta):
        seen.append(repr([file, others, year, deep, within]))

    put("scan", args='["/a ", ["b"], 2030, 1, 90]')
    burst(app)
    assert seen == [repr([Path("/a "), [Path("b")], Path("2030"), True, timedelta(seconds=90)])]


def test_times_with_a_zone(app, echo, put):
    for text in ("2090-01-31T09:00:00.000Z", "2090-01-31 10:00+01", "2090-01-31 09:00:00 UTC"):
        put("echo", run_at=text)
    put("echo", run_at="2001-01-01T00:00:00.123456789-05:00")
    burst(app)
    assert [(i.state, i.due_at) for i in infos(app)] == [("waiting", NINE)] * 3 + [("done", None)]


@sqlite_only
def test_sqlites_own_times_are_in_utc_and_text_may_be_a_blob(app, echo, put, dsn):
    at = "datetime('2090-01-31 08:00', '+1 hour')"
    sql(dsn, f"INSERT INTO liteq_inbox (task, args, run_at) VALUES ('echo', json_array(1), {at})")
    put("echo", args='["é"]'.encode(), priority="7")
    burst(app)
    later, now = infos(app)
    assert (later.due_at, now.priority, app.job(2).result(0)) == (NINE, 7, "é")


@postgres_only
def test_json_jsonb_and_text_need_no_cast_and_the_session_gives_the_zone(app, echo, dsn):
    into = "INSERT INTO liteq_inbox (task, kwargs, run_at) VALUES"
    for kind in ("json", "jsonb", "text"):
        sql(dsn, f"""{into} ('echo', '{{"value": 1}}'::{kind}, now())""")
    sql(dsn, f"SET TimeZone = 'Asia/Tokyo'; {into} ('echo', NULL, '2090-01-31 18:00')")
    with opened(f"{dsn}{'&' if '?' in dsn else '?'}options=-cDateStyle%3DGerman") as german:
        german.task(lambda value=None: value, name="echo")
        burst(german)
    assert [app.job(id).result(0) for id in (1, 2, 3)] == [1, 1, 1]
    assert app.job(4).info().due_at == NINE


def test_a_bad_row_becomes_a_dead_job_that_names_the_cause(dsn, put):
    bad = [
        ({"kwargs": "{to: 1}"}, "kwargs='{to: 1}' cannot be read"),
        ({"kwargs": "[1]"}, "Give the text of a JSON object"),
        ({"args": '{"1","2"}'}, "Give the text of a JSON array"),
        ({"args": "[1e999]"}, "'1e999' cannot be read"),
        ({"args": '["\\ud800"]'}, "cannot be read"),
        ({"args": "[" * 3000 + "]" * 3000}, "liteq_inbox: "),
        ({"kwargs": '{"dya": 1}'}, "dya"),
        ({"args": '["Monday"]'}, "'Monday' cannot be read as that"),
        ({"kwargs": f'{{"note": "{"x" * 2000}"}}'}, "max_payload"),
        ({"kwargs": f'{{"note": "{"x" * 20_000}"}}'}, "max_payload"),
        ({"queue": "a,b"}, "queue='a,b' cannot be used"),
        ({"run_at": "infinity"}, "run_at='infinity' is not a time"),
        ({"run_at": "9999-06-01"}, "out of range"),
        ({"priority": -(2**31)}, "priority=-2147483648 cannot be used"),
        ({"kwargs": '{"note": 0}'}, "ZeroDivisionError"),
    ]
    if not dsn.startswith("postgres"):
        bad += [
            ({"run_at": 1801011200}, "run_at='1801011200' is not a time"),
            ({"priority": "high"}, "priority='high' cannot be used"),
            ({"priority": b"\xff"}, "is not text"),
            ({"args": b"\x2b\x13\x31\x00\xff"}, "cannot be read"),
        ]
    with opened(dsn, max_payload=1024) as app:

        @app.task(name="t", fair=lambda note: 1 // note if isinstance(note, int) else 0)
        def t(day: date | None = None, note=None): ...

        dead = []
        app.on_dead(lambda info: dead.append(info.id))
        for columns, _ in bad:
            put("t", **columns)
        put("t")
        burst(app)

        *found, good = infos(app)
        assert good.state == "done"
        for info, (_, cause) in zip(found, bad, strict=True):
            assert (info.state, info.attempts) == ("dead", 0)
            assert cause in info.error
        assert "{to: 1}" in found[0].arguments
        assert sorted(dead) == [info.id for info in found]


def test_a_dead_row_keeps_its_call_for_a_retry(app, put):
    accounts = {}

    @app.task(name="t", unique_key=lambda day: accounts[day])
    def t(day: date):
        return day

    put("t", args='["2090-01-31"]', queue="q", priority=2)
    burst(app)
    assert "accounts[day]" in app.job(1).info().errors[0].traceback
    accounts[NINE.date()] = "a"
    app.job(1).retry()
    burst(app)
    info = app.job(1).info()
    assert (app.job(1).result(0), info.queue, info.priority) == (NINE.date(), "q", 2)


def test_the_tasks_options_apply_and_its_functions_keep_off_the_store_thread(app, put, dsn):
    threads, calls = set(), []

    def key(n):
        threads.add(threading.current_thread().name)
        return n % 2

    app.task(lambda n: n, name="rated", limit=liteq.Limit(rate="1/hour", key=key))
    app.task(lambda n: calls.append(n % 2), name="fair", fair=key)
    app.task(lambda n, m=0: n, name="unique", unique=True)
    app.task(lambda n: n, name="debounced", debounce=3600, unique_key=key)
    app.task(lambda: None, name="forgotten", keep=0)
    app.batched(name="batched", size=3)(lambda items: [len(items)] * len(items))
    for n in (0, 2, 1):
        for task in ("rated", "debounced", "batched"):
            put(task, args=f"[{n}]")
    for n in [0] * 12 + [1]:
        put("fair", args=f"[{n}]")
    put("unique", args="[1]")
    put("unique", kwargs='{"m": 0, "n": 1}')
    put("forgotten")
    burst(app, concurrency=1)

    def of(task):
        ids = sql(dsn, f"SELECT id FROM liteq_jobs WHERE task = '{task}' ORDER BY id")
        return [app.job(id) for (id,) in ids]

    assert [job.info().state for job in of("rated")] == ["done", "waiting", "done"]
    assert [(j.info().state, j.info().arguments) for j in of("debounced")] == [
        ("waiting", "2"),
        ("waiting", "1"),
    ]
    assert [job.result(0) for job in of("batched")] == [3, 3, 3]
    assert calls.index(1) < 8
    assert (len(of("unique")), of("forgotten"), threads) == (1, [], {"liteq-key"})


def test_a_burst_takes_the_rows_that_its_last_job_writes(app, put, only_wakeups):
    app.task(lambda n: n and put("down", args=f"[{n - 1}]"), name="down").enqueue(3)
    burst(app)
    assert counts(app) == {"done": 4}


def test_an_unknown_task_waits_holds_up_no_other_and_is_reported(app, echo, put, dsn):
    many = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)"
    sql(dsn, f"{many} INSERT INTO liteq_inbox (task) SELECT 'ehco' FROM n")
    put("echo", args="[1]")
    assert "301 rows in liteq_inbox cannot start" in cli("doctor", "--dsn", dsn, status=1)
    burst(app)
    assert counts(app) == {"done": 1}
    with liteq.Worker(app):
        said = " ".join(cli("doctor", "--dsn", dsn, status=1).split())
    assert "300 rows in liteq_inbox cannot start. No live worker knows the task 'ehco'" in said
    assert "Did you mean 'echo'?" in said

    app.task(lambda: None, name="ehco")
    burst(app)
    assert counts(app) == {"done": 301}
