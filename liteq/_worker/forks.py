"""A job's forked child ends where the job does, or it would go on as a second worker."""

import os
import sys
from typing import NoReturn

from liteq._client.current_job import CurrentJob, current
from liteq._model.failure import failure_of

# In a forked process, the job that was running where fork() was called.
forkers: list[CurrentJob | None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: forkers.append(current.get(None)))


def is_child_of(attempt: object) -> bool:
    """Did this attempt fork the present process?"""
    return any(job and job._attempt is attempt for job in forkers)


def exit_child(error: BaseException) -> NoReturn:
    """Exit as Python would on `error`, but without the worker's clean-up."""
    status = 1
    try:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = (error.code or 0) % 256
        else:
            print(failure_of(error).traceback, file=sys.stderr)
        sys.stdout.flush()
    finally:
        os._exit(status)
