"""Bringing stored times back to the present, after the store's clock has been set back.

What was written before the step lies in the future, and would stand still until the clock came
there again. A wait that was given as a length begins anew, so it never ends early. One that was
given as a time keeps it. No pass needs to know the size of the step, so any worker may repeat one.
"""

from collections.abc import Callable, Iterator
from functools import partial

from liteq._store.sql.claims import PLACE
from liteq._store.sql.tx import Row, Tx

_SLACK = 1.0  # Seconds. A time must be further ahead than this to count as a step.
_ROWS_PER_PASS = 1000

_LATEST = f"""SELECT max(at) FROM (SELECT max(heartbeat_at) AS at FROM liteq_workers
    UNION ALL SELECT max(period) FROM liteq_stats
    UNION ALL SELECT max(enqueued_at) FROM (
        SELECT enqueued_at FROM liteq_jobs ORDER BY id DESC LIMIT {_ROWS_PER_PASS}) AS newest
) AS times"""
_UNFINISHED = """id IN (SELECT id FROM liteq_jobs WHERE id BETWEEN ? AND ? AND finished_at IS NULL
    AND {} FOR NO KEY UPDATE SKIP LOCKED)""".format

Pass = Callable[[Tx], None]


def has_happened(tx: Tx) -> bool:
    """Was something written later than now? It finds a step that no worker was there to see."""
    [(latest,)] = tx.run(_LATEST)
    return latest is not None and latest > tx.now + _SLACK


def passes(read: Callable[[Callable[[Tx], Row]], Row]) -> Iterator[Pass]:
    """Short transactions that do it all, for the rows that exist now."""
    yield _small_tables
    for name, mend in (("starts", _starts), ("nudges", _nudges), ("jobs", _jobs)):
        first, end = read(partial(_ids_from, f"liteq_{name}", 0))
        while first is not None and first <= end:
            last = min(first + _ROWS_PER_PASS - 1, end)
            yield partial(mend, first, last)
            first, _ = read(partial(_ids_from, f"liteq_{name}", last + 1))


def _ids_from(table: str, start: int, tx: Tx) -> Row:
    query = f"SELECT (SELECT min(id) FROM {table} WHERE id >= ?), (SELECT max(id) FROM {table})"
    return tx.run(query, start)[0]


def _small_tables(tx: Tx) -> None:
    tx.serialize("advance")
    for table, column in (("liteq_workers", "heartbeat_at"), ("liteq_lines", "since")):
        tx.run(f"UPDATE {table} SET {column} = ? WHERE {column} > ?", tx.now, tx.now + _SLACK)


def _starts(first: int, last: int, tx: Tx) -> None:
    tx.run(
        """UPDATE liteq_starts SET until = until - counted_at + ?, counted_at = ?
        WHERE id BETWEEN ? AND ? AND counted_at > ?""",
        *(tx.now, tx.now, first, last, tx.now + _SLACK),
    )


def _nudges(first: int, last: int, tx: Tx) -> None:
    """To look at a gate too early does no harm."""
    tx.serialize("advance")
    due = "UPDATE liteq_nudges SET due_at = ? WHERE id BETWEEN ? AND ? AND due_at > ?"
    tx.run(due, tx.now, first, last, tx.now)


def _jobs(first: int, last: int, tx: Tx) -> None:
    now, ahead = tx.now, tx.now + _SLACK
    tx.run(
        f"""UPDATE liteq_jobs SET enqueued_at = ?,
            due_at = CASE WHEN by_length THEN due_at - enqueued_at + ? ELSE due_at END,
            scheduled_at = CASE WHEN by_length OR scheduled_at = enqueued_at
                THEN scheduled_at - enqueued_at + ? ELSE scheduled_at END
        WHERE {_UNFINISHED("started_at IS NULL AND enqueued_at > ?")}""",
        *(now, now, now, first, last, ahead),
    )
    # A retry and a snooze are lengths. A job that wakes early from a sleep only sleeps again.
    tx.run(
        f"""UPDATE liteq_jobs SET started_at = ?, due_at = due_at - started_at + ?
        WHERE {_UNFINISHED("started_at > ?")}""",
        *(now, now, first, last, ahead),
    )
    in_line = f"stage || '' IN ('ready', 'held') AND {PLACE} > ?"
    tx.run(f"UPDATE liteq_jobs SET turn = ? WHERE {_UNFINISHED(in_line)}", now, first, last, ahead)
    tx.run(
        """UPDATE liteq_waits SET began_at = ?,
            until = CASE WHEN by_length THEN until - began_at + ? ELSE until END
        WHERE job BETWEEN ? AND ? AND ended_at IS NULL AND began_at > ?""",
        *(now, now, first, last, ahead),
    )
    # Otherwise a signal would seem to have come after its wait's deadline.
    tx.run(
        """UPDATE liteq_signals SET sent_at = ?
        WHERE job BETWEEN ? AND ? AND NOT taken AND sent_at > ?""",
        *(now, first, last, ahead),
    )
