"""Moving waiting jobs along: by the clock, as parents finish, and as limits allow."""

from collections.abc import Mapping

from liteq._store.sql import children, commands, gates, lines, links, locks, nudges, records
from liteq._store.sql.tx import Tx, column

_JOBS_PER_PASS = 1000

_NEXT_DELAY = "SELECT min(due_at) AS at FROM liteq_jobs WHERE stage = 'delayed'"
_NEXT_EXPIRY = """SELECT min(expires_at) FROM liteq_jobs
    WHERE expires_at IS NOT NULL AND stage <> 'running'"""

# The earliest time at which `advance` has work. Each part reads one index entry.
NEXT_DUE = f"""SELECT min(at) FROM ({_NEXT_DELAY} UNION ALL {_NEXT_EXPIRY}
    UNION ALL SELECT min(due_at) FROM liteq_nudges) AS times"""


def advance(tx: Tx, keep: float, depths: Mapping[str, int]) -> tuple[bool, bool]:
    """Returns whether anything was due, and whether any job became ready.

    `depths` has the `fair=` gates that this worker has claimed from, as `gates.admit` takes them.
    """
    [(late, due)] = tx.run(f"SELECT ({_NEXT_EXPIRY}) <= ?, ({_NEXT_DELAY}) <= ?", tx.now, tx.now)
    expired = bool(late) and _expire(tx, keep)
    promoted = bool(due) and _promote(tx)
    # With one pass at a time, two workers cannot both see a limit's last free place.
    if not tx.try_serialize("advance"):
        nudges.gates(tx, depths)
        return expired or promoted, promoted
    nudged_gates, nudged_jobs = nudges.take(tx)
    _cancel_abandoned(tx, sorted(nudged_jobs), keep)
    released = links.resolve(tx, nudged_jobs, keep)
    alone, shared = lines.split_shared(tx, list(dict.fromkeys([*nudged_gates, *depths])))
    admitted = gates.admit(tx, alone, depths) | lines.admit(tx, shared, depths)
    found = expired or promoted or bool(alone or shared or nudged_jobs)
    return found, promoted or released or admitted


def _cancel_abandoned(tx: Tx, jobs: list[int], keep: float) -> None:
    """A producer with an earlier release cancels a job, and knows nothing of its children."""
    if left := children.abandoned(tx, jobs):
        commands.cancel_children(tx, sorted(set(left) - locks.held_elsewhere(tx, left)), keep)


def _expire(tx: Tx, keep: float) -> bool:
    late = records.load(
        tx,
        "expires_at <= ? AND stage <> 'running' ORDER BY expires_at LIMIT ?",
        *(tx.now, _JOBS_PER_PASS),
        skip_locked=True,
    )
    for record in late:
        record.cancel("expired before it started", keep)
    records.save(tx, late)
    return bool(late)


def _promote(tx: Tx) -> bool:
    due = tx.run(
        """SELECT id, gate, CAST(priority AS INTEGER) FROM liteq_jobs
        WHERE stage = 'delayed' AND due_at <= ? ORDER BY due_at LIMIT ?
        FOR NO KEY UPDATE SKIP LOCKED""",
        *(tx.now, _JOBS_PER_PASS),
    )
    if due:
        tx.run(
            """UPDATE liteq_jobs SET stage = CASE WHEN gate IS NULL THEN 'ready' ELSE 'held' END
            WHERE id IN (?*)""",
            column(due),
        )
        nudges.gates_by_priority(tx, [(gate, priority) for _, gate, priority in due if gate])
    return bool(due)
