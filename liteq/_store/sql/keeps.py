"""A task's own `keep`, for the cancelled jobs of producers that did not know it.

A worker knows the `keep` of a job that it runs. But any process may cancel one, so it is stored.
"""

from collections.abc import Mapping, Sequence

from liteq._store.sql.tx import Tx

_APPLY = """UPDATE liteq_jobs AS job
    SET prune_at = finished_at + (SELECT keep FROM liteq_keeps WHERE task = job.task)
    WHERE {} AND (extras IS NULL OR replace(extras, '"keep":', '') = extras)""".format


def declare(tx: Tx, keeps: Mapping[str, float | None]) -> None:
    """Store each task's `keep` or the lack of one, and apply those that are new."""
    tx.serialize("keeps")
    stored: dict[str, float] = dict(tx.run("SELECT task, keep FROM liteq_keeps"))
    if changed := [task for task, keep in keeps.items() if keep != stored.get(task)]:
        tx.run("DELETE FROM liteq_keeps WHERE task IN (?*)", changed)
    if new := {task: keep for task in changed if (keep := keeps[task])}:
        tx.run_many("INSERT INTO liteq_keeps (task, keep) VALUES (?, ?)", list(new.items()))
        cancelled = """SELECT id FROM liteq_jobs WHERE stage = 'cancelled' AND prune_at IS NOT NULL
            AND task IN (?*) FOR NO KEY UPDATE SKIP LOCKED"""
        tx.run(_APPLY(f"id IN ({cancelled})"), list(new))


def apply(tx: Tx, cancelled: Sequence[int]) -> None:
    if cancelled:
        tx.run(_APPLY("id IN (?*) AND task IN (SELECT task FROM liteq_keeps)"), cancelled)
