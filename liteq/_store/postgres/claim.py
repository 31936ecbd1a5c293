"""The statements that run for every job: insert, claim and success."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec

from liteq._model.job import Claim, ClaimFilter, ClaimResult, Outcome
from liteq._model.stored import NewJob, Wakeup
from liteq._store.batched_lanes import Item
from liteq._store.lanes import ClaimRequest, Entry, Head, Lane, Parts, entries_of
from liteq._store.postgres.dialect import CLOCK, PostgresTx
from liteq._store.sql import advance, claims, nudges, payloads
from liteq._util.checks import MAX_INT

# Postgres takes no parameter over 1 GB, and a batch's payloads or results go in one.
LARGEST_BATCH = 64_000_000

_INTO = "liteq_jobs (task, queue, priority, pin, extras, payload, enqueued_at, scheduled_at)"
_NOTIFIED = "(SELECT pg_notify($8, $9) WHERE $9 <> '0')"

INSERT_ONE = f"""INSERT INTO {_INTO}
SELECT $1, $2, $3::int, $4::int, nullif($5, ''), $6, now, now
FROM (SELECT {CLOCK} + $7 AS now) AS clock RETURNING id, {_NOTIFIED}"""

# Columns travel as lines of text, which is far cheaper than psycopg's arrays. Neither a name nor
# JSON can hold a line break.
INSERT_MANY = f"""WITH clock AS MATERIALIZED (SELECT {CLOCK} + $7 AS now), made AS (
    INSERT INTO {_INTO}
    SELECT task, queue, priority::int, pin::int, nullif(extras, ''), payload, now, now
    FROM clock, unnest({", ".join(f"string_to_array(${n}, chr(10))" for n in range(1, 7))})
        AS job (task, queue, priority, pin, extras, payload)
    RETURNING id
) SELECT json_agg(id ORDER BY id)::text, {_NOTIFIED} FROM made"""

_KEY = f"-priority, {claims.PLACE}, id"
_READY = "FROM liteq_jobs WHERE stage = 'ready'"
_FIRST = f"SELECT queue, task, pin, {_KEY} {_READY} {{}} ORDER BY queue, task, pin, {{}} LIMIT 1"
# Only the index of urgent jobs has this order, so no statistics can lead to a scan of the others.
_URGENT_ORDER = f"priority DESC, {claims.PLACE}, id"


@cache
def _walk(*, some_queues: bool, urgent: bool) -> str:
    """$1 tasks, $2 pins, $3 any queues. It steps from lane to lane."""

    def head(condition: str) -> str:
        if urgent:
            return _FIRST.format(f"AND priority > 0 {condition}", _URGENT_ORDER)
        return _FIRST.format(condition, _KEY)

    if some_queues:
        start = f"""SELECT first.* FROM unnest(string_to_array($3, chr(10))) AS served,
            LATERAL ({head("AND queue = served")}) AS first"""
        step = head("AND queue = lanes.queue AND (task, pin) > (lanes.task, lanes.pin)")
    else:
        start = f"({head('')})"
        step = head("AND (queue, task, pin) > (lanes.queue, lanes.task, lanes.pin)")
    # The `IS TRUE` has the list of tasks hashed.
    return f"""WITH RECURSIVE lanes (queue, task, pin, rank, place, id) AS (
        {start} UNION ALL SELECT next.* FROM lanes, LATERAL ({step}) AS next
    ) SELECT rank, place, id, queue, task, pin FROM lanes
    WHERE task IN (SELECT unnest(string_to_array($1, chr(10)))) IS TRUE
        AND pin = ANY(string_to_array($2, chr(10))::int[])
        AND queue NOT IN (SELECT queue FROM liteq_paused_queues)"""


# A scan starts at the remembered head. Before that lie the entries of jobs that were claimed, which
# an old snapshot can keep in the index for as long as it is open.
_FROM_HEAD = f"""{_READY} AND queue = {{}} AND task = {{}} AND pin = {{}}
    AND ({_KEY}) >= ({{}}, {{}}, {{}})""".format
_FRONT = f"""SELECT {_KEY} AS id, {{}} {_FROM_HEAD(*"??????")}
    ORDER BY {_KEY} OFFSET ? LIMIT ?""".format
FRONT = _FRONT(claims.MAY_WAIT)
ITEMS = _FRONT(claims.ITEM)

_OUTSIDE = ("its_queue", "its_task", "its_pin", "rank", "place", "first")

# $1 successes, $2 clock offset, $3 worker, $4 shares, $5 token, $6 the jobs that start at once.
# `id = ANY(ARRAY…)` can only be a probe for each job. With `id = job`, a planner that last saw an
# empty table would walk the whole of it.
# A share is a count, and not ids, so that workers who meet in a lane take the jobs after each
# other's. `picked` is materialized, with every filter inside: as a subquery it may run again for
# each row, and claim more than its LIMIT. Its lock is the NO KEY kind, which can take a job that an
# open transaction has named as a parent.
FINISH_AND_CLAIM = f"""WITH clock AS MATERIALIZED (SELECT {CLOCK} + $2 AS now),
success AS MATERIALIZED (
    SELECT * FROM json_to_recordset($1::json) AS _(job bigint, claim int, value text, keep float8)
), kept AS (
    UPDATE liteq_jobs SET stage = 'done', token = token + 1, result = value, expires_at = NULL,
        finished_at = now, prune_at = now + keep
    FROM success, clock
    WHERE id = ANY(ARRAY[job]) AND token = claim AND keep > 0
        AND (plain OR {claims.NEEDS_ONLY_NUDGES})
    RETURNING id, plain, gate, priority
), dropped AS (
    DELETE FROM liteq_jobs USING success
    WHERE id = ANY(ARRAY[job]) AND token = claim AND plain AND keep = 0 AND {payloads.IN_ROW}
    RETURNING id
), unlinked AS (
    DELETE FROM liteq_links WHERE child = ANY(ARRAY(SELECT id FROM kept WHERE NOT plain))
), nudged AS (
    INSERT INTO liteq_nudges (due_at, gate, job)
    SELECT {nudges.DUE("now")}, gate, NULL FROM kept, clock
    WHERE {claims.FREES_A_PLACE} GROUP BY gate, now
    UNION ALL SELECT now, NULL, id FROM kept, clock WHERE NOT plain
), shares AS MATERIALIZED (
    SELECT * FROM json_to_recordset($4::json) AS _(its_queue text, its_task text, its_pin int,
        rank int, place float8, first bigint, last_rank int, count int, waiting bool)
    WHERE its_queue NOT IN (SELECT queue FROM liteq_paused_queues)
        AND EXISTS (SELECT FROM liteq_workers WHERE id = $3 FOR KEY SHARE)
), picked AS MATERIALIZED (
    SELECT id FROM shares, LATERAL (
        SELECT id, {claims.MAY_WAIT} AS may_wait {_FROM_HEAD(*_OUTSIDE)} AND -priority <= last_rank
        ORDER BY {_KEY} LIMIT count FOR NO KEY UPDATE SKIP LOCKED
    ) AS front WHERE may_wait OR NOT waiting OR id = ANY($6::bigint[])
), claimed AS (
    UPDATE liteq_jobs SET {claims.starting("$5::int", "$3", "now")}
    FROM clock WHERE id = ANY(ARRAY(TABLE picked))
    RETURNING -priority AS rank, {claims.PLACE} AS place, {claims.CLAIM}
), summary AS MATERIALIZED (
    SELECT ARRAY(SELECT job FROM success
            EXCEPT (SELECT id FROM kept UNION ALL TABLE dropped)) AS unstored,
        CASE WHEN EXISTS (SELECT FROM kept WHERE NOT plain) THEN 0
            ELSE ({advance.NEXT_DUE}) - now END AS due_in
    FROM clock
)
SELECT nullif(unstored, '{{}}'), due_in, claimed.*
FROM summary LEFT JOIN claimed ON TRUE ORDER BY rank, place, id"""


class _Success(msgspec.Struct, gc=False):
    job: int
    claim: int
    value: str | None
    keep: float


class _Share(msgspec.Struct, gc=False):
    """How many jobs to take from a lane, and from where."""

    rank: int
    place: float
    first: int
    its_queue: str
    its_task: str
    its_pin: int
    last_rank: int
    count: int
    waiting: bool = False  # Its jobs may have to wait for a slot.


class LaneReader:
    """Reads the index of ready jobs for `Lanes`."""

    def __init__(self, tx: PostgresTx) -> None:
        self._tx = tx

    @property
    def now(self) -> float:
        return self._tx.now

    def walk(self, claim_filter: ClaimFilter, *, urgent: bool) -> list[Head]:
        served = ["\n".join(claim_filter.tasks), "\n".join(map(str, claim_filter.pins))]
        queues = [] if claim_filter.queues is None else ["\n".join(claim_filter.queues)]
        rows = self._tx.run(_walk(some_queues=bool(queues), urgent=urgent), *served, *queues)
        return [(row[0], row[1], row[2], row[3:]) for row in rows]

    def read(self, parts: Parts) -> list[list[Entry]]:
        return entries_of(parts, self._fronts(FRONT, parts))

    def read_items(self, parts: Parts) -> list[list[Item]]:
        return self._fronts(ITEMS, parts)

    def _fronts(self, sql: str, parts: Parts) -> list[list[Any]]:
        rows = [(*head[3], *head[:3], skip, count) for head, skip, count in parts]
        return self._tx.run_each(sql, rows)


def insert(tx: PostgresTx, jobs: Sequence[NewJob], channel: str, wakeup: Wakeup) -> list[int]:
    """Insert simple jobs, and send the wakeup if there is one."""
    rest = (tx.offset, channel, str(int(wakeup)))
    if len(jobs) == 1:
        [job] = jobs
        place = (job.task, job.queue, str(job.priority), str(job.pin))
        return [tx.run(INSERT_ONE, *place, _extras(job), job.payload, *rest)[0][0]]
    columns = (
        [job.task for job in jobs],
        [job.queue for job in jobs],
        [str(job.priority) for job in jobs],
        [str(job.pin) for job in jobs],
        [_extras(job) for job in jobs],
        [job.payload for job in jobs],
    )
    [(ids, _)] = tx.run(INSERT_MANY, *map("\n".join, columns), *rest)
    return msgspec.json.decode(ids, type=list[int])


def _extras(job: NewJob) -> str:
    return (job.extras and job.extras.encode()) or ""


def finish_and_claim(
    tx: PostgresTx, successes: Sequence[Outcome], request: ClaimRequest
) -> tuple[ClaimResult, list[Outcome]]:
    """Also returns the successes that need more than the one statement does."""
    lanes = request.lanes
    shares, first = _shares(LaneReader(tx), request) if request.room else ([], set())
    heads, lanes.heads = lanes.heads, []  # They are valid only if this claim succeeds.
    rows = tx.run(
        FINISH_AND_CLAIM,
        _json([_Success(o.id, o.token, o.result, o.keep) for o in successes]),
        tx.offset,
        request.filter.worker,
        _json(shares),
        str(claims.new_token()),
        f"{{{','.join(map(str, first))}}}",
    )
    unstored, due_in, rank = rows[0][:3]
    taken = [] if rank is None else [Claim(*row[4:]) for row in rows]
    if first:
        taken.sort(key=lambda claim: claim.id not in first and claim.task in request.quick)
    contended = len(taken) < min(request.room, sum(share.count for share in shares))
    lanes.heads = [] if contended else heads
    rest = [outcome for outcome in successes if outcome.id in unstored] if unstored else []
    return ClaimResult(taken, due_in, [], [], contended), rest


def _shares(reader: LaneReader, request: ClaimRequest) -> tuple[list[_Share], set[int]]:
    lanes = request.lanes
    walked = lanes.refresh(reader, request.filter)
    # With one lane there is nothing to choose.
    if walked and len(lanes.heads) == 1 and not (request.ahead or request.batches):
        [(rank, place, job_id, lane)] = lanes.heads
        return [_Share(rank, place, job_id, *lane, MAX_INT, request.room)], set()
    chosen = lanes.take(reader, request, walked=walked)
    shares: dict[Lane, _Share] = {}
    for rank, place, job_id, lane, _ in chosen:
        if lane in shares:
            shares[lane].count += 1
        else:
            waiting = len(chosen) > request.room and lane[1] in request.quick
            shares[lane] = _Share(rank, place, job_id, *lane, chosen[-1][0], 1, waiting)
    return list(shares.values()), request.must_start(chosen)


def _json(rows: Sequence[msgspec.Struct]) -> str:
    return msgspec.json.encode(rows).decode()
