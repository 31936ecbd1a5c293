"""Telling a job's own failure from one that a stop has caused.

Ctrl-C and systemd signal every process of a service, so the signal that stops a worker also ends
the programs that its jobs are running. Such a job may fail before the worker has heard of the stop.
"""

import asyncio.subprocess
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from time import monotonic

from liteq._errors import Abort, Snooze
from liteq._model.failure import causes_of

if sys.platform != "win32":
    import resource

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_STATUSES = {*(-number for number in _SIGNALS), *(128 + number for number in _SIGNALS)}
_PROGRAMS = (subprocess.CompletedProcess, subprocess.Popen, asyncio.subprocess.Process)

# How long a failure waits for word of a stop. A web server passes it on only after its requests.
_WAIT_IF_SIGNALLED, _WAIT_IF_ENDED = 5.0, 0.3
_LOOK_EVERY = 0.01


class StopSignal:
    """Owns the evidence that a stop ended a job's subprocess. Jobs started together share it."""

    def __init__(self, stopping: Callable[[], bool]) -> None:
        self.stopping = stopping
        self._usage = _usage_of_ended_programs()

    def pauses(self, error: BaseException) -> Iterator[float]:
        """What to sleep before asking `explains`. Nothing, unless a program has ended."""
        until = monotonic() + self._suspicion(error)
        while not self.stopping() and monotonic() < until:
            yield _LOOK_EVERY

    def explains(self, error: BaseException) -> bool:
        return self.stopping() and self._suspicion(error) > 0

    def a_program_ended(self) -> bool:
        """Since the job began. The program may have been another job's."""
        return _usage_of_ended_programs() != self._usage

    def _suspicion(self, error: BaseException) -> float:
        causes = causes_of(error)
        if isinstance(causes[0], Snooze) or not isinstance(causes[0], Exception | SystemExit):
            return 0.0
        if any(map(_names_a_stop_signal, causes)):
            return _WAIT_IF_SIGNALLED
        # A job that asks not to run again is overruled only for a program that is known as its own.
        if isinstance(causes[0], Abort) and not _comes_from_a_failed_program(causes[0]):
            return 0.0
        # A signalled program may exit with any status, and the job may then raise any error.
        return _WAIT_IF_ENDED if self.a_program_ended() else 0.0


def _names_a_stop_signal(error: BaseException) -> bool:
    return not _STATUSES.isdisjoint(_statuses_in(error))


def _comes_from_a_failed_program(error: BaseException) -> bool:
    """Does the error tell of one, or did the code that raised it have one in a variable?"""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    values = [value for frame in frames for value in frame.f_locals.values()]
    # isinstance() would make a lazy object load itself.
    programs = (value for value in values if issubclass(type(value), _PROGRAMS))
    return any(_statuses_in(error)) or any(getattr(p, "returncode", None) for p in programs)


def _statuses_in(error: BaseException) -> list[int]:
    chain = [link for link in (error, error.__cause__, error.__context__) if link is not None]
    statuses = (vars(link).get("returncode") for link in chain)
    return [status for status in statuses if isinstance(status, int)]


def _usage_of_ended_programs() -> object:
    """It changes whenever this process reaps a child."""
    return None if sys.platform == "win32" else resource.getrusage(resource.RUSAGE_CHILDREN)
