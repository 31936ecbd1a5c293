"""A supervised process's side of its pipe to the supervisor.

A stop comes over the pipe, as the number of seconds to drain for. If it came as a signal, it would
be the second one whenever a terminal or systemd has signalled every process, and end the drain.
"""

import ctypes
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Literal, NoReturn

import msgspec

from liteq._errors import LiteqError
from liteq._worker.worker import Worker

# Holds the pipe's descriptor in a process that has been executed anew.
_PIPE_VARIABLE = "_LITEQ_SUPERVISOR_LINE"

Load = Callable[[], Worker]


class Report(msgspec.Struct):
    stage: Literal["loading", "running", "finished", "failed"]
    drain_timeout: float = 0.0
    error: str = ""


def serve(pipe: Connection, load: Load, *, burst: bool) -> NoReturn:
    """Run a worker, tell the supervisor how that goes, and exit."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # No traceback for a Ctrl-C during the import.
    os.set_inheritable(pipe.fileno(), False)
    _die_with_parent()
    listener = _Listener(pipe)
    listener.start()
    try:
        worker = listener.worker = load()
        pipe.send(Report("running", worker._settings.drain_timeout))
        worker.run(burst=burst)
    except BaseException as error:
        text = str(error) if isinstance(error, LiteqError) else traceback.format_exc().rstrip()
        pipe.send(Report("failed", error=text))
        sys.exit(1)
    pipe.send(Report("finished"))
    sys.exit(0)


def execute_anew(pipe: Connection) -> NoReturn:
    """Run the command again in this process, since a fork keeps the modules that were imported."""
    os.set_inheritable(pipe.fileno(), True)
    _die_with_parent()
    environment = {**os.environ, _PIPE_VARIABLE: str(pipe.fileno())}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def inherited_pipe() -> Connection | None:
    descriptor = os.environ.pop(_PIPE_VARIABLE, None)
    return Connection(int(descriptor)) if descriptor else None


def _die_with_parent() -> None:
    # The listener cannot run while a job holds the GIL. This needs no thread.
    if sys.platform == "linux":
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)


class _Listener(threading.Thread):
    """Waits for the supervisor to ask for a stop, and kills this process if that has gone."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__(name="liteq-supervised", daemon=True)
        self.worker: Worker | None = None
        self._pipe = pipe

    def run(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._stop(self._pipe.recv())
        os.kill(os.getpid(), signal.SIGKILL)  # The supervisor is gone.

    def _stop(self, drain_timeout: float | None) -> None:
        if self.worker is None:
            os._exit(0)  # It is still importing, so it holds no job.
        while not self.worker._ask_to_stop(drain_timeout):
            time.sleep(0.01)  # It is about to start.
