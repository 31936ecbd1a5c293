"""Deleting finished jobs, in chunks small enough that no other writer waits long."""

import random
from collections.abc import Sequence

from liteq._store.sql.tx import Tx, column

_CHUNK = 500
_LOOK_AGAIN_AFTER = 60.0
_SWEPT_ROWS = 100
_HISTORY = ("liteq_steps", "liteq_waits", "liteq_signals", "liteq_children", "liteq_tags")

# As a plain NOT EXISTS, a plan that was made while there were no links reads them all for each job.
_UNNEEDED = "(SELECT pending FROM liteq_links WHERE parent + 0 = id + 0 LIMIT 1) IS NULL"
_AGED = "FROM liteq_jobs WHERE stage IN ('done', 'cancelled') AND prune_at <= ?"
_AGED_DEAD = f"FROM liteq_dead_jobs WHERE died_at <= ? AND {_UNNEEDED}"
_AGED_STARTS = "FROM liteq_starts WHERE until <= ?"


def due(tx: Tx, keep_dead: float | None) -> bool:
    if keep_dead is not None and tx.run(f"SELECT 1 {_AGED_DEAD} LIMIT 1", tx.now - keep_dead):
        return True
    either = f"SELECT EXISTS (SELECT 1 {_AGED}) OR EXISTS (SELECT 1 {_AGED_STARTS})"
    return bool(tx.run(either, tx.now, tx.now)[0][0])


def prune(tx: Tx, keep_dead: float | None) -> bool:
    def oldest(source: str, before: float) -> list[int]:
        return column(tx.run(f"SELECT id {source} LIMIT ? FOR UPDATE SKIP LOCKED", before, _CHUNK))

    if aged := oldest(_AGED, tx.now):
        # Unlink aged jobs from their parents first, or a chain would lose only one job a pass.
        # One that gathers keeps its links, since a retry from above would need its children.
        tx.run(
            """DELETE FROM liteq_links WHERE child IN (?*) AND (
                SELECT 1 FROM liteq_children WHERE job = liteq_links.child LIMIT 1) IS NULL""",
            aged,
        )
    if needed := sorted(set(aged).difference(drop_unneeded(tx, "liteq_jobs", aged))):
        # Moved out of the way, or each pass would meet the same jobs first. The wait grows with
        # their age, since a dead dependant can need its parents for ever.
        tx.run(
            "UPDATE liteq_jobs SET prune_at = ? + (? - finished_at) / 10 WHERE id IN (?*)",
            *(tx.now + _LOOK_AGAIN_AFTER, tx.now, needed),
        )
    dead = [] if keep_dead is None else oldest(_AGED_DEAD, tx.now - keep_dead)
    drop_unneeded(tx, "liteq_dead_jobs", dead)
    if starts := oldest(_AGED_STARTS, tx.now):
        tx.run("DELETE FROM liteq_starts WHERE id IN (?*)", starts)
    if not (more := _CHUNK in (len(aged), len(dead), len(starts))):
        _sweep(tx)
    return more


def _sweep(tx: Tx) -> None:
    """Delete orphans from a random stretch of each table. Earlier releases leave them behind."""
    for table in _HISTORY:
        [(low, high)] = tx.run(f"SELECT (SELECT min(job) FROM {table}), max(job) FROM {table}")
        if low is None:
            continue
        orphans = tx.run(
            f"""SELECT DISTINCT job
            FROM (SELECT job FROM {table} WHERE job >= ? ORDER BY job LIMIT ?) AS few
            WHERE (SELECT 1 FROM liteq_jobs WHERE id = job) IS NULL
            AND (SELECT 1 FROM liteq_dead_jobs WHERE id = job) IS NULL""",
            *(random.SystemRandom().randint(low - _SWEPT_ROWS, high), _SWEPT_ROWS),
        )
        tx.run(f"DELETE FROM {table} WHERE job IN (?*)", column(orphans))


def purge(tx: Tx, ids: Sequence[int]) -> list[int]:
    finished = tx.run(
        "SELECT id FROM liteq_jobs WHERE id IN (?*) AND finished_at IS NOT NULL FOR UPDATE", ids
    )
    sources = {"liteq_jobs": column(finished), "liteq_dead_jobs": ids}
    purged: list[int] = []
    # Deleting a child can free a parent that is in the same batch.
    while gone := [
        job for table, some in sources.items() for job in drop_unneeded(tx, table, some)
    ]:
        purged += gone
    return purged


def drop_unneeded(tx: Tx, table: str, ids: Sequence[int]) -> list[int]:
    """Delete those of these jobs that no dependant needs, with all that is theirs."""
    if not ids:
        return []
    gone = column(tx.run(f"DELETE FROM {table} WHERE id IN (?*) AND {_UNNEEDED} RETURNING id", ids))
    for theirs in ("liteq_payloads", *_HISTORY):
        tx.run(f"DELETE FROM {theirs} WHERE job IN (?*)", gone)
    tx.run("DELETE FROM liteq_links WHERE child IN (?*)", gone)
    return gone
