"""Passing over the rows that a caller's open transaction holds, instead of waiting for them."""

from collections.abc import Sequence

from liteq._store.sql.tx import Tx, column


def held_elsewhere(tx: Tx, ids: Sequence[int], lock: str = "NO KEY UPDATE") -> set[int]:
    """Lock what can be locked of these jobs at once, and return the others."""
    if not ids:
        return set()
    query = "SELECT id FROM liteq_jobs WHERE id IN (?*)"
    rest = set(ids).difference(column(tx.run(f"{query} FOR {lock} SKIP LOCKED", ids)))
    return set(column(tx.run(query, sorted(rest)))) if rest else rest
