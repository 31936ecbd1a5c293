"""The table liteq_inbox, which anyone may write and workers empty."""

import heapq
from collections.abc import Collection, Sequence
from itertools import islice

from liteq._model.inbox import Accepted, Arrival, InboxRow
from liteq._store.sql import announcements, insert, records
from liteq._store.sql.tx import Tx, column

_ROWS_PER_PAGE = 200
_ROWS_PER_READ = 25
_BYTES_PER_PAGE = 4 * 2**20

# With `task = ?`, Postgres may go by the ids instead, past every row of an unknown task.
_FIRST = "SELECT id FROM liteq_inbox WHERE task >= ? AND task <= ? ORDER BY task, id LIMIT ?"
_ROWS = """SELECT id, task, BYTES(args), BYTES(kwargs), BYTES(queue),
    BYTES(priority), ISO_TIME(run_at), BYTES(unique_key)
FROM liteq_inbox WHERE id IN (?*) ORDER BY id"""


def page(tx: Tx, tasks: Collection[str]) -> list[InboxRow]:
    """The oldest rows of these tasks. An empty inbox costs one look at an index."""
    # Rows that come after this are left out, or one could pass an older row of another task.
    [(last,)] = tx.run("SELECT max(id) FROM liteq_inbox")
    if last is None:
        return []
    fronts = tx.run_each(_FIRST, [(task, task, _ROWS_PER_PAGE) for task in tasks])
    ids = [id for (id,) in islice(heapq.merge(*fronts), _ROWS_PER_PAGE) if id <= last]
    found: list[InboxRow] = []
    for start in range(0, len(ids), _ROWS_PER_READ):
        found += [InboxRow(*row) for row in tx.run(_ROWS, ids[start : start + _ROWS_PER_READ])]
        if sum(len(row.args or "") + len(row.kwargs or "") for row in found) > _BYTES_PER_PAGE:
            break
    return [row for row in found if row.task in tasks]


def accept(tx: Tx, arrivals: Sequence[Arrival], worker_id: str) -> Accepted:
    """Replace the rows that are still there by their jobs."""
    # One worker at a time, so that the jobs' ids are in the order of the rows'.
    if not tx.try_serialize("inbox"):
        return Accepted(0, {})
    free = "SELECT id FROM liteq_inbox WHERE id IN (?*) FOR UPDATE SKIP LOCKED"
    ours = set(column(tx.run(free, [arrival.row for arrival in arrivals])))
    if not (taken := [arrival for arrival in arrivals if arrival.row in ours]):
        return Accepted(0, {})
    delete(tx, list(ours))
    if dead := make_jobs(tx, taken):
        announcements.assign(tx, list(dead), worker_id)
    return Accepted(len(taken), dead)


def delete(tx: Tx, ids: Sequence[int]) -> None:
    tx.run("DELETE FROM liteq_inbox WHERE id IN (?*)", ids)


def make_jobs(tx: Tx, arrivals: Sequence[Arrival]) -> dict[int, Arrival]:
    """Returns the dead ones, by their ids."""
    ids = insert.insert(tx, [arrival.job for arrival in arrivals]).ids
    dead = {id: arrival for id, arrival in zip(ids, arrivals, strict=True) if arrival.failure}
    for record in (dying := records.by_id(tx, list(dead))):
        record.failure = dead[record.id].failure
        record.finish("dead", None)
    records.save(tx, dying)
    return dead


def counts(tx: Tx) -> dict[str, int]:
    rows = tx.run("SELECT BYTES(task), count(*) FROM liteq_inbox GROUP BY task")
    return {t.decode(errors="replace") if isinstance(t, bytes) else t: count for t, count in rows}
