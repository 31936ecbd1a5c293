"""The work of the hot statements does not grow with what else is in the store.

Work is counted, not timed: SQLite's virtual-machine steps, and the rows that Postgres's plan reads.
"""

import apsw
import pytest

import liteq
from liteq._model.job import ClaimFilter, Outcome
from liteq._model.stored import Profile
from liteq._model.worker import WorkerRecord
from liteq._store.lanes import ClaimRequest
from liteq._store.postgres import claim as postgres_claim
from liteq._store.postgres.dialect import PostgresTx
from tests.support.helpers import postgres_only, sqlite_only

CLUTTER = 2000
BATCH = 5
WORKER = "ab"


def register(app):
    app._core.store.workers.register(
        WorkerRecord(WORKER, None, 0, 0, 60, False), Profile("", 1, 1, None, [], [])
    )


def claim_filter(*tasks):
    return ClaimFilter(WORKER, frozenset(tasks), frozenset({"default", "paused"}), frozenset({0}))


def successes(claims):
    return [Outcome(claim.id, claim.token, "done", keep=3600, result_only=True) for claim in claims]


def add_clutter(app):
    """Jobs of every kind that a claim must not wade through, most of them more urgent."""

    def many(task):
        return app.enqueue_many(task.prepare() for _ in range(CLUTTER))

    store = app._core.store
    many(app.ref("finished"))
    store.jobs.finish_and_claim(
        successes(
            store.jobs.finish_and_claim([], ClaimRequest(claim_filter("finished"), CLUTTER)).claims
        ),
        ClaimRequest(claim_filter(), 0),
    )
    urgent = app.ref("a").using(priority=9)
    app.pause("paused")
    for options in ({"delay": 3600}, {"queue": "other"}, {"queue": "paused"}):
        many(urgent.using(**options))
    many(urgent.using(after=urgent.using(delay=3600).enqueue(), expires=7200))
    many(app.ref("unknown").using(priority=9))
    many(app.task(lambda: None, name="pinned", worker=7, priority=9))
    many(app.task(lambda: None, name="limited", limit=liteq.Limit(running=1), priority=9))
    many(app.ref("a"))


def cycle(app, tasks, observe):
    """Claim a batch, and then let `observe` watch it be settled while the next is claimed."""
    store = app._core.store
    app.enqueue_many(app.ref(task).prepare() for _ in range(2 * BATCH) for task in tasks)
    wanted = claim_filter(*tasks, "pinned", "limited")
    first = store.jobs.finish_and_claim([], ClaimRequest(wanted, BATCH)).claims
    with observe:
        second = store.jobs.finish_and_claim(successes(first), ClaimRequest(wanted, BATCH)).claims
    assert len(first) == len(second) == BATCH
    assert {claim.task for claim in second} <= set(tasks)


class SqliteWork:
    def __init__(self, app, line="writer"):
        self.steps = self.compiled = 0
        self._connection = getattr(app._core.store.database._db, line).connection
        self._connection.authorizer = self._compiling

    def __enter__(self):
        self.steps = self.compiled = 0
        self._connection.trace_v2(apsw.SQLITE_TRACE_STMT | apsw.SQLITE_TRACE_PROFILE, self._count)

    def __exit__(self, *exc_info):
        self._connection.trace_v2(0, None)

    def _count(self, event):
        if event["code"] == apsw.SQLITE_TRACE_PROFILE:
            self.steps += event["stmt_status"]["SQLITE_STMTSTATUS_VM_STEP"]

    def _compiling(self, *action):
        self.compiled += 1
        return apsw.SQLITE_OK


@sqlite_only
@pytest.mark.parametrize("tasks", ["a", "ab"], ids=["one lane", "two lanes"])
def test_a_sqlite_claim_takes_fewer_steps_than_there_are_other_jobs(app, tasks):
    register(app)
    cycle(app, tasks, work := SqliteWork(app))
    uncluttered = work.steps
    add_clutter(app)
    cycle(app, tasks, work)  # Brings the statements back into the cache.
    cycle(app, tasks, work)
    # A few more lanes are stepped over. To scan any one of them would take several steps a job.
    assert 0 < work.steps < uncluttered + CLUTTER / 4
    assert work.compiled == 0


@sqlite_only
def test_a_pass_over_gates_does_not_grow_with_their_number_or_their_backlog(app):
    task = app.task(lambda key: None, name="keyed", limit=liteq.Limit(1, key=lambda key: key))

    def steps(keys):
        app.enqueue_many(task.prepare(key) for key in keys)
        app.counts()  # Opens the connection that reads.
        app._core.store.gates.page("", BATCH)
        work = SqliteWork(app, "reader")
        with work:
            assert len(app._core.store.gates.page("", BATCH)) == BATCH
        return work.steps

    few = steps(range(BATCH))
    assert 0 < steps([*range(CLUTTER), *[0] * CLUTTER]) < few + CLUTTER / 4


class PostgresPlan:
    """Explains the generic plan of each hot statement, as run, and rolls that back."""

    def __init__(self, monkeypatch):
        self.nodes = []
        self.statements = []
        self._monkeypatch = monkeypatch

    def __enter__(self):
        run = PostgresTx.run

        def explaining(tx, sql, *params):
            if "liteq_jobs" in sql:
                self.statements.append(sql)
                literals = ", ".join("NULL" if p is None else f"$${p}$$" for p in params)
                tx.run_script(f"BEGIN; PREPARE hot AS {tx._dialect.translate(sql).decode()}")
                [([plan],)] = run(tx, f"EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE hot({literals})")
                tx.run_script("ROLLBACK; DEALLOCATE hot")
                self._collect(plan["Plan"])
            return run(tx, sql, *params)

        self._monkeypatch.setattr(PostgresTx, "run", explaining)

    def __exit__(self, *exc_info):
        self._monkeypatch.undo()

    def _collect(self, node):
        if node.get("Relation Name") == "liteq_jobs" and "Scan" in node["Node Type"]:
            self.nodes.append(node)
        for child in node.get("Plans", ()):
            self._collect(child)


@postgres_only
@pytest.mark.parametrize("statistics", ["of an empty table", "fresh"])
def test_a_postgres_claim_reads_fewer_rows_than_there_are_other_jobs(app, monkeypatch, statistics):
    def analyze():
        app._core.store.database.read(PostgresTx.run_script, "VACUUM ANALYZE liteq_jobs")

    register(app)
    analyze()
    add_clutter(app)
    if statistics == "fresh":
        analyze()
    cycle(app, "ab", plan := PostgresPlan(monkeypatch))
    assert postgres_claim.FINISH_AND_CLAIM in plan.statements
    assert {node["Node Type"] for node in plan.nodes} <= {"Index Scan", "Index Only Scan"}
    assert "liteq_jobs_ready" in {node["Index Name"] for node in plan.nodes}
    read = sum(
        (node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"]
        for node in plan.nodes
    )
    assert 0 < read < 20 * BATCH


@postgres_only
@pytest.mark.parametrize("statistics", ["of an empty table", "of urgent jobs", "fresh"])
def test_a_look_for_urgent_jobs_reads_no_others(worker, monkeypatch, statistics):
    def analyze_for(moment):
        if statistics == moment:
            worker.store.database.read(PostgresTx.run_script, "VACUUM ANALYZE liteq_jobs")

    def walk(tx):
        wanted = ClaimFilter(WORKER, frozenset("t"), frozenset("q"), frozenset({0}))
        return postgres_claim.LaneReader(tx).walk(wanted, urgent=True)

    analyze_for("of an empty table")
    worker.add_many(CLUTTER, priority=1)
    analyze_for("of urgent jobs")
    worker.claim(CLUTTER - 1)
    worker.add_many(CLUTTER, task="u")
    analyze_for("fresh")
    plan = PostgresPlan(monkeypatch)
    with plan:
        assert len(worker.store.database.read(walk)) == 1
    assert {node.get("Index Name") for node in plan.nodes} == {"liteq_jobs_urgent"}
