"""A pipe whose closing kills a child and all that it has started, however the worker dies.

The kernel sends the signal, so it works while a job holds the GIL. PR_SET_PDEATHSIG would spare
the job's own subprocesses. Outside Linux, the child's watching thread does the work.
"""

import fcntl
import os
import signal
import sys
import weakref


class Lifeline:
    """Owns the worker's end of the pipe to one child."""

    def __init__(self) -> None:
        read, write = os.pipe()
        self.far_end = os.fdopen(read, "rb", buffering=0)  # For the child to inherit.
        self.close = weakref.finalize(self, os.close, write)
        _lifelines.add(self)

    def tie(self, group: int) -> None:
        if sys.platform == "linux":
            fcntl.fcntl(self.far_end, fcntl.F_SETOWN, -group)
            fcntl.fcntl(self.far_end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(self.far_end, fcntl.F_SETFL, os.O_ASYNC)


_lifelines: weakref.WeakSet[Lifeline] = weakref.WeakSet()


def _close_in_fork() -> None:
    """A fork of the worker would hold the pipes open after the worker's death."""
    for lifeline in list(_lifelines):
        lifeline.close()


os.register_at_fork(after_in_child=_close_in_fork)
