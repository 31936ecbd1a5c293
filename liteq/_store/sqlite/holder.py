"""Saying who keeps a file's write lock, for the error of a writer that has given up."""

import os
from collections.abc import Callable
from typing import Any

from liteq._util.text import printable

# A worker's process and id, and one of its running jobs with that job's task.
Running = tuple[Any, ...]
RUNNING = """SELECT json_extract(profile, '$.pid'), worker.id, job.id, task
    FROM liteq_workers AS worker LEFT JOIN liteq_jobs AS job
    ON stage = 'running' AND job.worker = worker.id ORDER BY job.id"""

_NAMED = 5
_JOIN_IT = "enqueue inside it: task.using(connection=…).enqueue(…)."


def describe(pid: int | None, running: Callable[[], list[Running]]) -> str:
    if pid is None:
        return f"If that transaction is your own, {_JOIN_IT}"
    if pid == os.getpid():
        return f"This process holds the lock. If that transaction is the caller's own, {_JOIN_IT}"
    rows = [row for row in running() if row[0] == pid]
    if not rows:
        return f"Process {pid} holds the lock. End its transaction, or that process."
    jobs = [f"{job} ({printable(task)})" for _, _, job, task in rows if job is not None]
    listed = ", ".join(jobs[:_NAMED]) + (", …" if jobs[_NAMED:] else "")
    return (
        f"Process {pid} holds the lock. It is worker {rows[0][1]}, which runs "
        f"{f'job {listed}' if jobs else 'no job'}. Either it is frozen, or a job keeps a "
        'transaction open or holds the GIL. For a job that holds the GIL, use executor="process".'
    )
