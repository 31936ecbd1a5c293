"""Reading jobs."""

from collections.abc import Sequence

from liteq._model.job import STATES, State
from liteq._model.reports import GateUse, JobRow
from liteq._model.stored import read_extras
from liteq._store.sql import payloads, tags
from liteq._store.sql.tx import Tx, column

_COMMON = "task, queue, priority, pin, gate, unique_key, attempts, crashes, worker"
_TEXTS = "progress, BYTES(errors), BYTES(extras)"
# SQLite lets any column hold text, and one damaged row must not hide a whole page.
_TIMES = """CAST(enqueued_at AS FLOAT), CAST(scheduled_at AS FLOAT), CAST({} AS FLOAT),
    CAST({} AS FLOAT), CAST(started_at AS FLOAT), CAST({} AS FLOAT)""".format
_LIVE = f"id, stage, {_COMMON}, overdue, {_TIMES('due_at', 'expires_at', 'finished_at')}, {_TEXTS}"
_DEAD = f"id, 'dead', {_COMMON}, FALSE, {_TIMES('NULL', 'NULL', 'died_at')}, {_TEXTS}"

# Each state as conditions that one partial index can answer. `?` is the time.
# A delayed job is ready once its time has come, even if no worker is there to promote it.
CONDITIONS: dict[State, tuple[str, ...]] = {
    "waiting": ("(stage = 'held' OR stage = 'blocked')", "stage = 'delayed' AND due_at > ?"),
    "ready": ("stage = 'ready'", "stage = 'delayed' AND due_at <= ?"),
    "running": ("stage = 'running'",),
    "done": ("stage = 'done' AND prune_at IS NOT NULL",),
    "cancelled": ("stage = 'cancelled' AND prune_at IS NOT NULL",),
    "dead": (),
}

_CHILDREN = """SELECT job, coalesce(
    (SELECT CASE WHEN stage = 'delayed' AND due_at <= ? THEN 'ready'
        WHEN stage IN ('delayed', 'held', 'blocked') THEN 'waiting' ELSE stage END
    FROM liteq_jobs WHERE id = child), (SELECT 'dead' FROM liteq_dead_jobs WHERE id = child)
), count(*) FROM liteq_children WHERE job IN (?*) GROUP BY 1, 2"""


def jobs(tx: Tx, ids: Sequence[int], bodies: bool) -> list[tuple[State, JobRow]]:
    """Those of these jobs that exist, newest first."""
    payload = payloads.BYTES if bodies else payloads.BYTES_IF_SHORT
    result = "BYTES(result)" if bodies else "NULL"
    # One statement, so that a job on its way between the two tables is seen once.
    found = tx.run(
        f"""SELECT {tags.HAS_ANY}, {_LIVE}, {payload}, {result}, cancelling, progress_message
            FROM liteq_jobs WHERE id IN (?*)
        UNION ALL SELECT {tags.HAS_ANY}, {_DEAD}, {payload}, NULL, FALSE, progress_message
            FROM liteq_dead_jobs WHERE id IN (?*)""",
        *(ids, ids),
    )
    by_id = {row[1]: JobRow(*row[1:]) for row in found}
    for job, tag in tags.of(tx, [row[1] for row in found if row[0]]):
        by_id[job].tags += (tag,)
    rows = sorted(by_id.values(), key=lambda row: -row.id)
    _count_children(tx, rows)
    return [(state_of(row.stage, row.due_at, tx.now), row) for row in rows]


def _count_children(tx: Tx, rows: Sequence[JobRow]) -> None:
    # A job that has gathered always has `regardless` set, so most jobs can skip this query.
    if parents := {row.id: row for row in rows if read_extras(row.extras).regardless}:
        counts = {(job, state): n for job, state, n in tx.run(_CHILDREN, tx.now, list(parents))}
        for job, row in parents.items():
            row.children = {state: counts[job, state] for state in STATES if (job, state) in counts}


def state_of(stage: str, due_at: float | None, now: float) -> State:
    if stage == "delayed" and due_at is not None and due_at <= now:
        return "ready"
    return next((state for state in STATES if state == stage), "waiting")


def unfinished(tx: Tx, ids: Sequence[int]) -> set[int]:
    query = "SELECT id FROM liteq_jobs WHERE id IN (?*) AND finished_at IS NULL"
    return {job_id for (job_id,) in tx.run(query, ids)}


def counts(tx: Tx) -> dict[State, int]:
    sums = [
        " + ".join(f"(SELECT count(*) FROM liteq_jobs WHERE {c})" for c in CONDITIONS[state])
        or "(SELECT count(*) FROM liteq_dead_jobs)"
        for state in STATES
    ]
    query = f"SELECT {', '.join(sums)}"
    return dict(zip(STATES, tx.run(query, *[tx.now] * query.count("?"))[0], strict=True))


def steps(tx: Tx, job_id: int) -> dict[str, bytes | str | None]:
    query = "SELECT name, BYTES(result) FROM liteq_steps WHERE job = ? ORDER BY finished_at"
    return dict(tx.run(query, job_id))


def timed_steps(tx: Tx, job_id: int) -> list[tuple[float, str, bytes | str | None]]:
    return tx.run(
        """SELECT CAST(finished_at AS FLOAT), name, BYTES(result) FROM liteq_steps WHERE job = ?
        ORDER BY finished_at""",
        job_id,
    )


def gate_use(tx: Tx, gate: str) -> GateUse:
    lines = column(tx.run("SELECT line FROM liteq_places WHERE gate = ?", gate))
    placed = tx.run(
        """SELECT id, stage FROM liteq_jobs
        WHERE gate IN (?*) AND gate IS NOT NULL AND stage BETWEEN 'ready' AND 'running'""",
        [gate, *lines],
    )
    [(opens_at,)] = tx.run("SELECT min(due_at) FROM liteq_nudges WHERE gate = ?", gate)
    running = sorted(job for job, stage in placed if stage == "running")
    return GateUse(running, sorted(job for job, stage in placed if stage == "ready"), opens_at)
