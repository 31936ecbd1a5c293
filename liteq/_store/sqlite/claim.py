"""The statements that run for every job: insert, claim and success."""

from bisect import bisect
from collections.abc import Sequence
from typing import Any

import msgspec

from liteq._model.job import Claim, ClaimFilter, ClaimResult, Outcome
from liteq._model.stored import NewJob
from liteq._store.batched_lanes import Item
from liteq._store.lanes import ClaimRequest, Entry, Head, Parts, entries_of
from liteq._store.sql import advance, claims, finish, nudges, payloads
from liteq._store.sql.rows import in_row
from liteq._store.sqlite.drivers import Connection, Driver, SqliteTx, translate

INSERT = """INSERT INTO liteq_jobs
    (task, queue, priority, pin, extras, payload, enqueued_at, scheduled_at)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)"""

_READY = "FROM liteq_jobs AS job INDEXED BY liteq_jobs_ready WHERE stage = 'ready'"
_URGENT = "FROM liteq_jobs INDEXED BY liteq_jobs_urgent WHERE stage = 'ready' AND priority > 0"
_IN_LINE = f"priority DESC, {claims.PLACE}, id"
_KEY = f"-priority, {claims.PLACE} + 0, id"  # A damaged row may hold text.

# SQLite seeks to a row value with >= but scans past its equals with >. So ask for the next pin.
# Names travel as bytes (a CAST back would spoil the seek), so that a damaged one stops no claim.
_NEXT = f"""SELECT CAST(queue AS BLOB), CAST(task AS BLOB), pin, {_KEY} {{}}
    AND (queue, task, pin) >= (? || '', ? || '', ? + 1)
    AND typeof(queue) = 'text' AND typeof(task) = 'text' AND typeof(pin) = 'integer'
ORDER BY queue, task, pin, {_IN_LINE} LIMIT 1""".format
NEXT_LANE, NEXT_URGENT_LANE = _NEXT(_READY), _NEXT(_URGENT)

_FRONT = f"""SELECT {_KEY}, {{}} {_READY}
    AND queue = ? AND task = ? AND pin = ? ORDER BY {_IN_LINE} LIMIT ? OFFSET ?""".format
FRONT = _FRONT(claims.MAY_WAIT)
ITEMS = translate(_FRONT(claims.ITEM))

# Each returned column costs time. The third is NULL if the job needs `READ_CLAIMS` for the rest.
CLAIM = translate(f"""UPDATE liteq_jobs SET {claims.starting("?3", "?1", "?2")}
WHERE id IN (SELECT value FROM json_each(?4)) AND EXISTS (SELECT 1 FROM liteq_workers WHERE id = ?1)
RETURNING id, BYTES(payload),
    CASE WHEN due_at IS NULL AND plain AND extras IS NULL AND failures = 0 AND crashes = 0
        AND attempts = 1 AND scheduled_at = enqueued_at AND {payloads.IN_ROW} AND unique_key IS NULL
    THEN scheduled_at + 0.0 END""")

READ_CLAIMS = f"SELECT {claims.CLAIM} FROM liteq_jobs WHERE id IN (?*)"

_SUCCEED = """UPDATE liteq_jobs
SET stage = 'done', token = token + 1, result = ?3, finished_at = ?4, prune_at = ?4 + ?5{}
WHERE id = ?1 AND token = ?2 AND {}""".format
SUCCEED = _SUCCEED("", "plain")
SUCCEED_NOT_PLAIN = _SUCCEED(", expires_at = NULL", claims.NEEDS_ONLY_NUDGES)

FORGET = f"DELETE FROM liteq_jobs WHERE id = ? AND token = ? AND plain AND {payloads.IN_ROW}"

_DROP_LINKS = "DELETE FROM liteq_links WHERE child IN (SELECT value FROM json_each(?))"
# With one writer at a time, a link that is not here yet will have a nudge of its own.
_NUDGES = (
    f"""INSERT INTO liteq_nudges (due_at, gate) SELECT {nudges.DUE("?2")}, gate FROM liteq_jobs
    WHERE id IN (SELECT value FROM json_each(?1)) AND {claims.FREES_A_PLACE} GROUP BY +gate""",
    """INSERT INTO liteq_nudges (due_at, job) SELECT ?2, value FROM json_each(?1)
    WHERE EXISTS (SELECT 1 FROM liteq_links WHERE parent + 0 = value + 0)""",
)

# Text sorts above every number, so a damaged time is never due.
NEXT_DUE = f"WITH due (at) AS ({advance.NEXT_DUE}) SELECT at FROM due WHERE at < 9e999"


def insert_params(job: NewJob, now: float) -> tuple[object, ...]:
    extras = job.extras and job.extras.encode()
    return job.task, job.queue, job.priority, job.pin, extras, in_row(job), now


def insert_many(tx: SqliteTx, jobs: Sequence[NewJob]) -> list[int]:
    """For simple jobs."""
    connection, now = tx.connection, tx.now
    connection.executemany(INSERT, [insert_params(job, now) for job in jobs])
    # Under the write lock, AUTOINCREMENT gives consecutive ids.
    [(last,)] = connection.execute("SELECT last_insert_rowid()").fetchall()
    ids = list(range(last - len(jobs) + 1, last + 1))
    long = [(id, job.payload) for id, job in zip(ids, jobs, strict=True) if payloads.is_long(job)]
    tx.run_many("INSERT INTO liteq_payloads (job, body) VALUES (?, ?)", long)
    return ids


class LaneReader:
    """Reads the index of ready jobs for `Lanes`."""

    def __init__(self, connection: Connection, now: float) -> None:
        self.now = now
        self._execute = connection.cursor().execute
        paused = self._execute("SELECT CAST(queue AS BLOB) FROM liteq_paused_queues").fetchall()
        self._paused = {queue.decode(errors="replace") for (queue,) in paused}

    def walk(self, claim_filter: ClaimFilter, *, urgent: bool) -> list[Head]:
        query = NEXT_URGENT_LANE if urgent else NEXT_LANE
        heads: list[Head] = []
        queues = None if claim_filter.queues is None else sorted(claim_filter.queues)
        after: tuple[Any, Any, int] = (queues[0] if queues else "", "", -1)
        while rows := self._execute(query, after).fetchall():
            [(queue, task, pin, rank, place, job_id)] = rows
            after = (queue, task, pin)
            queue, task = queue.decode(errors="replace"), task.decode(errors="replace")
            if queue not in self._paused and claim_filter.admits(queue, task, pin):
                heads.append((rank, place, job_id, (queue, task, pin)))
            elif queues and queue not in (claim_filter.queues or ()):
                if (at := bisect(queues, after[0], key=lambda name: name.encode())) == len(queues):
                    break
                after = (queues[at], "", -1)
        return heads

    def read(self, parts: Parts) -> list[list[Entry]]:
        return entries_of(parts, self._fronts(FRONT, parts))

    def read_items(self, parts: Parts) -> list[list[Item]]:
        return self._fronts(ITEMS, parts)

    def _fronts(self, sql: str, parts: Parts) -> list[list[Any]]:
        return [
            [] if lane[0] in self._paused else self._execute(sql, (*lane, count, skip)).fetchall()
            for (_, _, _, lane), skip, count in parts
        ]


def due_in(connection: Connection, now: float) -> float | None:
    rows = connection.execute(NEXT_DUE).fetchall()
    return rows[0][0] - now if rows else None


def finish_and_claim(
    tx: SqliteTx, driver: Driver, outcomes: Sequence[Outcome], request: ClaimRequest, keep: float
) -> ClaimResult:
    others = _succeed(tx, driver, outcomes)
    refused, dead_ids = finish.finish(tx, others, keep) if others else ([], [])
    readied = request.advance and advance.advance(tx, keep, {})[1]
    claimed = _claim(tx, request) if request.room else []
    return ClaimResult(claimed, due_in(tx.connection, tx.now), refused, dead_ids, readied=readied)


def _succeed(tx: SqliteTx, driver: Driver, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Store the successes that have only a result, and return the outcomes that need more."""
    connection, now = tx.connection, tx.now
    successes = [outcome for outcome in outcomes if outcome.result_only]
    if not successes:
        return list(outcomes)
    expected = driver.total_changes(connection) + len(successes)
    if kept := [(o.id, o.token, o.result, now, o.keep) for o in successes if o.keep]:
        connection.executemany(SUCCEED, kept)
    if len(kept) < len(successes):
        connection.executemany(FORGET, [(o.id, o.token) for o in successes if not o.keep])
    if not_plain := kept and driver.total_changes(connection) < expected:
        connection.executemany(SUCCEED_NOT_PLAIN, kept)
    if driver.total_changes(connection) < expected:
        # Some job was cancelled or changed hands while it ran, or leaves more to be deleted.
        # These were the transaction's first writes, so beginning it again undoes only them. A
        # savepoint would do as well, but every claim would pay for it.
        connection.execute("ROLLBACK")
        connection.execute("BEGIN IMMEDIATE")
        return list(outcomes)
    if not_plain:
        ids = _json([row[0] for row in kept])
        connection.execute(_DROP_LINKS, (ids,))
        for statement in _NUDGES:
            connection.execute(statement, (ids, now))
    return [] if len(successes) == len(outcomes) else [o for o in outcomes if not o.result_only]


def _claim(tx: SqliteTx, request: ClaimRequest) -> list[Claim]:
    reader, lanes = LaneReader(tx.connection, tx.now), request.lanes
    chosen = lanes.take(reader, request, walked=lanes.refresh(reader, request.filter))
    if not chosen:
        return []
    if first := request.must_start(chosen):
        chosen.sort(key=lambda entry: entry[2] not in first)
    now, token = tx.now, claims.new_token()
    params = (request.filter.worker, now, token, _json([entry[2] for entry in chosen]))
    rows = {row[0]: row for row in tx.connection.execute(CLAIM, params).fetchall()}
    others = [job_id for job_id, _, at in rows.values() if at is None]
    full = {row[0]: Claim(*row) for row in tx.run(READ_CLAIMS, others)} if others else {}
    claimed = []
    for rank, _, job_id, (queue, task, pin), _ in chosen if rows else ():
        _, payload, at = rows[job_id]
        claimed.append(
            full[job_id]
            if at is None
            else Claim(job_id, token, task, queue, payload, pin, at, now - at, now, priority=-rank)
        )
    return claimed


def _json(ids: list[int]) -> str:
    return msgspec.json.encode(ids).decode()
