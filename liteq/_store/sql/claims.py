"""The parts of a claim that every way of claiming shares."""

import os
from collections.abc import Sequence

from liteq._model.job import Claim
from liteq._store.sql import payloads
from liteq._store.sql.tx import Tx

# Released code counts tokens up from 0, and every version adds 1 when a job stops running.
_LEAST_TOKEN = 2**20

# Within a priority, ready jobs are in the order of this time, and then of their ids.
PLACE = "coalesce(turn, due_at, enqueued_at)"

# A job that may be claimed before a slot is free for it. A kill counts a crash against every
# claimed job, an expiry could pass during the wait, and what waits is held in memory.
MAY_WAIT = f"""(crashes = 0 AND expires_at IS NULL AND {payloads.IS_SHORT}
    AND coalesce(length(extras), 0) < {payloads.LONG})"""

# The last two parts of an `Item`. A damaged row may hold text.
ITEM = "coalesce(due_at, enqueued_at) + 0, CASE WHEN attempts > 0 THEN BYTES(extras) END"

# A success that is not plain, but needs only nudges. Under a rate, its start must be stored too.
NEEDS_ONLY_NUDGES = """NOT cancelling
    AND (gate IS NULL OR replace(extras, '"starts"', '') = extras)"""

# Of a job that ends. One that has only a `fair=` gate freed its place there when it was claimed.
FREES_A_PLACE = "substr(gate, 1, 1) <> '\t'"


def new_token() -> int:
    """A token for the claims of one statement. It fits Postgres's integer, with room to count up.

    A counter would not do. After a failover or a restore, ids and counters go back, and a worker
    from before could store its outcome on another job, or on another attempt.
    """
    return _LEAST_TOKEN + int.from_bytes(os.urandom(4)) % 2**30


def starting(token: str, worker: str, now: str) -> str:
    """The SET clause of a claim, given SQL for its token, the worker's id and the time."""
    return f"""stage = 'running', token = {token}, attempts = attempts + 1,
        worker = {worker}, started_at = {now}"""


# A claim leaves out arguments and metadata that are larger, and `read_large` fetches them after its
# commit. So a worker that runs out of memory over them has claimed the job, and a crash is counted.
_SMALL = f"length({payloads.BYTES}) + coalesce(length(BYTES(extras)), 0) < 100000"

# The fields of a Claim, in order.
CLAIM = f"""id, token, task, queue, CASE WHEN {_SMALL} THEN {payloads.BYTES} END, pin, scheduled_at,
    started_at - coalesce(due_at, enqueued_at), started_at,
    CASE WHEN extras IS NOT NULL AND {_SMALL} THEN BYTES(extras) END, attempts, failures,
    crashes, gate, plain, coalesce(expires_at <= started_at, FALSE), priority + 0,
    unique_key IS NOT NULL"""
_LARGE = f"SELECT {payloads.BYTES}, BYTES(extras) FROM liteq_jobs WHERE id = ?"
_LARGE_BYTES = 8 * 2**20  # A claim reads no further job once it has that much.


def read_large(tx: Tx, claims: Sequence[Claim]) -> set[int]:
    """Complete those that lack their arguments, up to a bound. Returns the ids of the rest."""
    room, left = _LARGE_BYTES, set[int]()
    for claim in claims:
        if claim.payload is None:
            if room > 0 and (found := tx.run(_LARGE, claim.id)):
                [(claim.payload, claim.extras)] = found
                room -= len(claim.payload) + len(claim.extras or "")
            else:
                left.add(claim.id)
    return left


def take(tx: Tx, job_id: int, worker_id: str) -> Claim | None:
    """Claim a job that this transaction has just inserted, if it may run now."""
    if not tx.run("SELECT 1 FROM liteq_workers WHERE id = ? FOR KEY SHARE", worker_id):
        return None
    # The `|| ''` keeps a planner with stale statistics off the index of all ready jobs.
    rows = tx.run(
        f"""UPDATE liteq_jobs SET {starting("?", "?", "?")}
        WHERE id = ? AND stage || '' = 'ready'
        AND queue NOT IN (SELECT queue FROM liteq_paused_queues) RETURNING {CLAIM}""",
        *(new_token(), worker_id, tx.now, job_id),
    )
    taken = [Claim(*row) for row in rows]
    read_large(tx, taken)
    return taken[0] if taken else None
