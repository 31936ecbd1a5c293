"""Bringing stored jobs under the limits of the code that is running, a few gates at a time."""

from collections.abc import Sequence

from msgspec.structs import replace

from liteq._model.gates import GatedJob, GateRow, Regating, StartsChange
from liteq._model.stored import Rule, read_extras
from liteq._store.sql import nudges, payloads, records
from liteq._store.sql.tx import Tx

JOBS_PER_STAGE = 100

_NOT_STARTED = ("held", "ready", "delayed", "blocked")
_JOB = f"id, stage, task, gate, BYTES(extras), {payloads.BYTES_IF_SHORT}, queue, priority + 0"
_IN_LINE = "ORDER BY priority DESC, id"
_LATEST = "ORDER BY priority, id DESC LIMIT 1"


def _at_gate(gate: str, stage: str) -> str:
    # Given `stage = 'ready'`, Postgres may read every gate's ready jobs, once for each gate.
    test = "BETWEEN 'ready' AND 'ready'" if stage == "ready" else f"= '{stage}'"
    return f"FROM liteq_jobs WHERE gate = {gate} AND stage {test}"


_PLACED = "SELECT count(*) FROM liteq_jobs WHERE gate = {} AND stage BETWEEN 'ready' AND 'running'"
_GATE_AFTER = """(SELECT min(gate) FROM (
    SELECT min(gate) AS gate FROM liteq_jobs WHERE gate > {0}
    UNION ALL SELECT min(gate) FROM liteq_starts WHERE gate > {0}) AS either)""".format
_FIRST_JOB = ", ".join(
    f"(SELECT id {_at_gate('name', stage)} {_IN_LINE} LIMIT 1)" for stage in _NOT_STARTED
)
# It steps from gate to gate through the indexes, so a long backlog costs no more than a short one.
_GATES = f"""WITH RECURSIVE walk (name, step) AS (
    SELECT {_GATE_AFTER("?")}, 1
    UNION ALL SELECT {_GATE_AFTER("name")}, step + 1 FROM walk WHERE name IS NOT NULL AND step < ?
) SELECT name,
    (SELECT 1 FROM liteq_nudges WHERE gate = name LIMIT 1) IS NOT NULL,
    ({_PLACED.format("name")}),
    coalesce((SELECT max(until) FROM liteq_starts WHERE gate = name) - ?, 0),
    coalesce({_FIRST_JOB}, (SELECT id {_at_gate("name", "done")} {_LATEST}))
FROM walk WHERE name IS NOT NULL ORDER BY step"""

_FRONT = " UNION ALL ".join(
    f"SELECT * FROM (SELECT {_JOB} {_at_gate('?', stage)} {_IN_LINE} LIMIT {JOBS_PER_STAGE}) AS few"
    for stage in _NOT_STARTED
)


def last_job_id(tx: Tx) -> int:
    return int(tx.run("SELECT coalesce(max(id), 0) FROM liteq_jobs")[0][0])


def any_held_or_blocked(tx: Tx) -> bool:
    parked = "stage = 'held' OR stage = 'blocked'"
    return bool(tx.run(f"SELECT 1 FROM liteq_jobs WHERE {parked} ORDER BY queue LIMIT 1"))


def gates(tx: Tx, after: str, count: int) -> list[GateRow]:
    """The next gates, in order of name, at which there is any job or start."""
    rows = tx.run(_GATES, after, after, count, tx.now)
    ids = [job_id for *_, job_id in rows if job_id is not None]
    jobs = {job.id: job for job in _jobs(tx, "id IN (?*)", ids)} if ids else {}
    return [
        GateRow(name, bool(nudged), placed, counts_for, jobs.get(job_id))
        for name, nudged, placed, counts_for, job_id in rows
    ]


def running(tx: Tx) -> list[GatedJob]:
    return _jobs(tx, "stage = 'running'")


def fronts(tx: Tx, names: Sequence[str], enough: int) -> dict[str, list[GatedJob]]:
    """The first jobs that have not started, of as many of these gates as make `enough` jobs."""
    found: dict[str, list[GatedJob]] = {}
    for name in names:
        found[name] = [GatedJob(*row) for row in tx.run(_FRONT, *[name] * len(_NOT_STARTED))]
        enough -= len(found[name])
        if enough <= 0:
            break
    return found


def payload(tx: Tx, job_id: int) -> bytes | str:
    found = tx.run(f"SELECT {payloads.BYTES} FROM liteq_jobs WHERE id = ?", job_id)
    return found[0][0] if found else ""


def apply(tx: Tx, changes: Regating) -> bool:
    """False, with nothing changed, while another worker is opening gates."""
    if not tx.try_serialize("advance"):
        return False
    nudged = set(changes.stalled)
    for change in changes.starts:
        nudged.add(change.target)
        if _carry_starts(tx, change):
            _hold_ready(tx, change.target)
    _move_jobs(tx, changes, nudged)
    nudges.gates(tx, nudged)
    return True


def _jobs(tx: Tx, where: str, *params: object) -> list[GatedJob]:
    rows = tx.run(f"SELECT {_JOB} FROM liteq_jobs WHERE {where}", *params)
    return [GatedJob(*row) for row in rows]


def _hold_ready(tx: Tx, gate: str) -> None:
    """Hold a gate's ready jobs again: it let them in before it knew of other jobs or starts."""
    tx.run(
        f"""UPDATE liteq_jobs SET stage = 'held', turn = NULL WHERE id IN (
            SELECT id {_at_gate("?", "ready")} FOR NO KEY UPDATE SKIP LOCKED)""",
        gate,
    )


def _move_jobs(tx: Tx, changes: Regating, nudged: set[str]) -> None:
    """The token stays as it is, so a job that is running keeps its claim."""
    if not changes.moves:
        return
    rows = []
    placed: dict[str, int] = {}
    for record in records.load(tx, "id IN (?*)", list(changes.moves), skip_locked=True):
        if record.stage in ("done", "cancelled"):
            continue
        gate, rule = changes.moves[record.id]
        nudged.update(filter(None, (gate, record.gate)))
        stage = record.stage
        if stage in ("held", "ready"):
            stage = "held" if gate else "ready"
        elif stage == "running" and gate:
            if gate not in placed:
                _hold_ready(tx, gate)
                placed[gate] = tx.run(_PLACED.format("?"), gate)[0][0]
            # Old code fills each place that a move frees, so moves into a full gate would add up.
            is_full = rule and rule.running and placed[gate] >= rule.running
            if is_full and record.gate not in (None, gate):
                continue
            placed[gate] += record.gate != gate
        extras = replace(read_extras(record.extras), rule=rule).encode()
        rows.append((stage, gate, extras, record.id))
    tx.run_many(
        """UPDATE liteq_jobs SET stage = ?, gate = ?, extras = ?, plain = FALSE,
            turn = CASE WHEN stage = 'ready' THEN NULL ELSE turn END WHERE id = ?""",
        rows,
    )


def _carry_starts(tx: Tx, change: StartsChange) -> bool:
    """Make past starts count at the target gate, for its window. Does any count for more now?"""
    source, target, window = change.source, change.target, change.window
    shift, latest = window - change.old_window, tx.now + window
    grown = False
    if source != target:
        # Copied, not moved, since workers with the old code still count at the old gate.
        grown = bool(
            tx.run(
                """INSERT INTO liteq_starts (gate, until, counted_at)
                SELECT ?, until + ?, counted_at FROM liteq_starts AS old
                WHERE gate = ? AND until + ? > ?
                    AND (SELECT 1 FROM liteq_starts WHERE gate = ?
                        AND until BETWEEN old.until + ? AND old.until + ? LIMIT 1) IS NULL
                RETURNING id""",
                *(target, shift, source, shift, tx.now, target, shift - 1e-5, shift + 1e-5),
            )
        )
    elif shift:
        # A start does not record its window, but one that ends after `latest` had a longer one.
        all_old = change.first and _last_rule(tx, source).window != window
        grown = all_old and shift > 0
        if all_old or shift < 0:
            tx.run(
                "UPDATE liteq_starts SET until = until + ? WHERE gate = ? AND until + 0 > ?",
                *(shift, target, 0.0 if all_old else latest),
            )
    if source == target:
        tx.run(
            "UPDATE liteq_starts SET until = ? WHERE gate = ? AND until + 0 > ?",
            *(latest, target, latest),
        )
    return grown


def _last_rule(tx: Tx, gate: str) -> Rule:
    found = tx.run(f"SELECT BYTES(extras) {_at_gate('?', 'done')} {_LATEST}", gate)
    return (read_extras(found[0][0]).rule if found else None) or Rule()
