"""Which worker has yet to call the `on_dead` hooks for a dead job."""

from collections.abc import Sequence

from liteq._store.sql.tx import Tx, column

# For a row of liteq_jobs that is dying.
ANNOUNCER = "(SELECT w.id FROM liteq_workers AS w WHERE w.id = liteq_jobs.worker AND w.announces)"


def assign(tx: Tx, ids: Sequence[int], worker_id: str | None, otherwise: str | None = None) -> None:
    """Have this worker announce the jobs or, if it has no `on_dead` hooks, `otherwise`."""
    tx.run(
        """UPDATE liteq_dead_jobs
        SET announcer = coalesce((SELECT id FROM liteq_workers WHERE id = ? AND announces), ?)
        WHERE id IN (?*)""",
        *(worker_id, otherwise, ids),
    )


def owed(tx: Tx, worker_id: str) -> tuple[list[int], int | None]:
    """The jobs that are this worker's to announce, and one whose announcer is gone."""
    own = tx.run("SELECT id FROM liteq_dead_jobs WHERE announcer = ?", worker_id)
    left = tx.run(
        """SELECT id FROM liteq_dead_jobs WHERE announcer IS NOT NULL
            AND announcer NOT IN (SELECT id FROM liteq_workers) LIMIT 1"""
    )
    return column(own), left[0][0] if left else None


def take_over(tx: Tx, job_id: int, worker_id: str) -> int | None:
    """How often the job has now been handed over. None if a peer was quicker."""
    # Lock first, so that the update's snapshot includes a new worker that has just taken it over.
    tx.run("SELECT 1 FROM liteq_dead_jobs WHERE id = ? FOR NO KEY UPDATE", job_id)
    taken = tx.run(
        """UPDATE liteq_dead_jobs SET announcer = ?, handovers = handovers + 1
        WHERE id = ? AND announcer NOT IN (SELECT id FROM liteq_workers) RETURNING handovers""",
        *(worker_id, job_id),
    )
    return taken[0][0] if taken else None


def settle(tx: Tx, ids: Sequence[int], worker_id: str) -> bool:
    """Always True, so that the caller can tell it from the None of `write_unless_locked`."""
    update = "UPDATE liteq_dead_jobs SET announcer = NULL WHERE id IN (?*) AND announcer = ?"
    tx.run(update, ids, worker_id)
    return True
