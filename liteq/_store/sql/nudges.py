"""Nudges: requests that the next `advance` look at a gate, or at a job's links.

They are answered in the order of their due times. So one for a job with a priority above 0 is
dated to before 1970, the further back the higher the priority.
"""

from collections.abc import Collection, Iterable, Sequence

from liteq._store.sql.tx import Row, Tx

_PER_PASS = 500

# The due time of a nudge for the jobs of one group, given SQL for the time.
DUE = "CASE WHEN max(priority) > 0 THEN -max(priority) ELSE {} END".format

_DUE_NOW = """SELECT * FROM (SELECT id, gate, job, after_parent FROM liteq_nudges
    WHERE due_at <= ? ORDER BY due_at {} LIMIT ?) AS few""".format


def gates(tx: Tx, names: Collection[str], at: float | None = None) -> None:
    if names:
        add = "INSERT INTO liteq_nudges (due_at, gate) SELECT ?, value FROM TEXTS(?)"
        tx.run(add, tx.now if at is None else at, list(names))


def timed(tx: Tx, nudges: Sequence[tuple[float, str]]) -> None:
    tx.run_many("INSERT INTO liteq_nudges (due_at, gate) VALUES (?, ?)", nudges)


def drop(tx: Tx, names: Sequence[str]) -> None:
    """Delete the nudges of gates that are about to be looked at."""
    if names:
        tx.run("DELETE FROM liteq_nudges WHERE gate IS NOT NULL AND gate IN (?*)", names)


def gates_by_priority(tx: Tx, jobs: Iterable[tuple[str, int]]) -> None:
    """Nudge the gates of these jobs, each given as (gate, priority)."""
    by_time: dict[float, list[str]] = {}
    for gate, at in due_times(jobs, tx.now).items():
        by_time.setdefault(at, []).append(gate)
    for at, names in by_time.items():
        gates(tx, names, at)


def due_times(jobs: Iterable[tuple[str, int]], now: float) -> dict[str, float]:
    times: dict[str, float] = {}
    for gate, priority in jobs:
        times[gate] = min(times.get(gate, now), float(-priority) if priority > 0 else now)
    return times


def jobs(tx: Tx, ids: Collection[int], at: float | None = None) -> None:
    if ids:
        add = "INSERT INTO liteq_nudges (due_at, job) SELECT ?, value FROM NUMBERS(?)"
        tx.run(add, tx.now if at is None else at, list(ids))


def later_parents(tx: Tx, child: int, after: int, at: float) -> None:
    add = "INSERT INTO liteq_nudges (due_at, job, after_parent) VALUES (?, ?, ?)"
    tx.run(add, at, child, after)


def take(tx: Tx) -> tuple[list[str], dict[int, int]]:
    """Delete some due nudges. Returns their gates, and their jobs with the parent to start after.

    Delete before reading any job, so that a nudge committed meanwhile is left for the next pass.
    """
    rows: list[Row] = tx.run(_DUE_NOW("ASC"), tx.now, _PER_PASS)
    if len(rows) == _PER_PASS:  # A backlog, which should not hold up what has come since.
        rows += tx.run(_DUE_NOW("DESC"), tx.now, _PER_PASS // 10)
    names = list(dict.fromkeys(gate for _, gate, _, _ in rows if gate is not None))
    starts: dict[int, int] = {}
    for _, _, job, after in rows:
        if job is not None:
            starts[job] = min(starts.get(job, after or 0), after or 0)
    if others := [id for id, gate, _, _ in rows if gate is None]:
        tx.run("DELETE FROM liteq_nudges WHERE id IN (?*)", others)
    drop(tx, names)
    return names, starts
