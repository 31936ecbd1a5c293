"""Taking a limit's places back from ready jobs, for held ones of a higher priority.

Otherwise those would wait until a lesser job had come through the whole line and run.
"""

from collections.abc import Sequence

from liteq._store.sql.tx import Tx

# The `|| ''` keeps a planner with stale statistics off the index of all ready jobs.
_HOLD_AGAIN = """UPDATE liteq_jobs SET stage = 'held', turn = NULL WHERE id IN (
    SELECT id FROM liteq_jobs WHERE id IN (?*) AND stage || '' = 'ready'
    FOR NO KEY UPDATE SKIP LOCKED) RETURNING id, gate"""
_COUNT_HELD = """SELECT count(*) FROM (SELECT 1 FROM liteq_jobs
    WHERE gate = ? AND gate IS NOT NULL AND stage = 'held' AND priority >= ? LIMIT ?) AS few"""


def for_line(
    tx: Tx, line: str, priority: int, gates: Sequence[tuple[int, Sequence[int]]]
) -> dict[int, str]:
    """Put ready jobs of a lower priority back to `held`, to free places. Gives {job id: gate}.

    For each gate that the line must pass, `gates` has its room and its ready jobs of a lower
    priority, the last in line first. Nothing changes unless that would let more jobs in.
    """
    possible = min(room + len(lower) for room, lower in gates)
    if possible <= max(0, min(room for room, _ in gates)):
        return {}
    [(wanted,)] = tx.run(_COUNT_HELD, line, priority, possible)
    ids = {job for room, lower in gates for job in lower[: max(0, wanted - room)]}
    return dict(tx.run(_HOLD_AGAIN, sorted(ids))) if ids else {}
