"""Keeping several worker processes running. The supervisor itself never opens the store."""

import logging
import math
import os
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from time import monotonic
from typing import Any

from liteq._errors import ConfigError, LiteqError
from liteq._supervisor import child
from liteq._supervisor.child import Load, Report
from liteq._supervisor.reload import Watcher
from liteq._util.text import how_it_ended
from liteq._worker import app_connections

log = logging.getLogger("liteq.supervisor")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_STEADY = 10.0  # A process that has run this long resets the count of earlier deaths.
_FAILED_RESTARTS = 5
# How long a process may take to exit once its drain is over, or once it is told to skip it.
_EXIT_GRACE, _HURRIED_GRACE = 15.0, 4.0


@dataclass
class _Process:
    """Owns the pipe to one worker process, and what that process last reported."""

    pid: int
    pipe: Connection
    report: Report = field(default_factory=lambda: Report("loading"))
    running_since: float = math.inf
    dismissed: bool = False
    kill_at: float = math.inf

    def read_reports(self) -> None:
        try:
            while not self.pipe.closed and self.pipe.poll():
                self.report = self.pipe.recv()
                if self.report.stage == "running":
                    self.running_since = monotonic()
        except (EOFError, OSError):
            self.pipe.close()

    def dismiss(self, *, hurry: bool = False) -> None:
        self.read_reports()
        with suppress(OSError):
            self.pipe.send(0.0 if hurry else None)
        timeout = _HURRIED_GRACE if hurry else self.report.drain_timeout + _EXIT_GRACE
        self.dismissed, self.kill_at = True, min(self.kill_at, monotonic() + timeout)


@dataclass
class _RestartState:
    """One of the N processes, through all of its restarts."""

    process: _Process | None = None
    start_at: float = 0.0
    pause: float = 0.0
    chances: int = 1  # A first start that fails is a mistake in the set-up, which no retry fixes.


class Supervisor:
    """Owns the worker processes: it starts them, replaces those that die, and stops them.

    Each process calls `load` for itself, so none shares the application's connections.
    With `anew`, each runs the command line again, and so inherits nothing that is loaded here.
    """

    def __init__(
        self, load: Load, count: int, *, burst: bool, watcher: Watcher | None, anew: bool
    ) -> None:
        self._anew = anew
        self._load = load
        self._burst = burst
        self._watcher = watcher
        self._places = [_RestartState() for _ in range(count)]
        self._stopping = False
        self._error = ""  # Why the run as a whole has failed.

    def run(self) -> None:
        """Return when every process has ended. Raises if the run has failed."""
        app_connections.close_before_forking(warn=not self._anew)
        app_connections.watch_forks()  # For any that a thread of the application opens later.
        self._signals = _Signals()
        self._start_due()
        while not self._done:
            pipes = [process.pipe for process in self._processes if not process.pipe.closed]
            wait([self._signals.reader, *pipes], self._time_to_next_event())
            for number in self._signals.received():
                self._on_signal(number)
            for process in self._processes:
                process.read_reports()
            self._reap()
            self._kill_overdue()
            self._reload_on_change()
            self._start_due()
        self._signals.restore()
        if self._error:
            raise LiteqError(self._error)

    @property
    def _processes(self) -> list[_Process]:
        return [place.process for place in self._places if place.process]

    @property
    def _done(self) -> bool:
        vacant = all(not place.process and place.start_at == math.inf for place in self._places)
        return vacant and (self._stopping or not self._watcher)

    def _time_to_next_event(self) -> float:
        times = [p.process.kill_at if p.process else p.start_at for p in self._places]
        times.append(self._watcher.look_at if self._watcher else math.inf)
        return max(0.0, min(60.0, min(times) - monotonic()))

    def _start_due(self) -> None:
        for place in self._places:
            if place.process is None and place.start_at <= monotonic():
                try:
                    place.process, place.start_at = self._fork(), math.inf
                except OSError as error:
                    self._replace(place, f"Could not start a worker process: {error}", failed=True)

    def _fork(self) -> _Process:
        ours, theirs = Pipe()
        sys.stdout.flush()
        # Until the child has dropped our handlers, a signal to it would be reported as ours.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals.numbers)
        try:
            if not (pid := os.fork()):
                self._signals.restore()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if pid:
            theirs.close()
            return _Process(pid, ours)
        for pipe in (ours, *(process.pipe for process in self._processes)):
            pipe.close()
        try:
            if self._anew:
                child.execute_anew(theirs)
            child.serve(theirs, self._load, burst=self._burst)
        except OSError as error:  # The child must never return into the supervisor's loop.
            sys.exit(str(error))

    def _on_signal(self, number: int) -> None:
        if number in (signal.SIGUSR1, signal.SIGUSR2):
            for process in self._processes:
                os.kill(process.pid, number)
        elif number != signal.SIGCHLD:
            self._stop(hurry=self._stopping)

    def _stop(self, *, hurry: bool = False) -> None:
        self._stopping = True
        for place in self._places:
            place.start_at = math.inf
            if place.process:
                place.process.dismiss(hurry=hurry)

    def _reap(self) -> None:
        # Any child, since a container's first process inherits all of the orphans.
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for place in self._places:
                    if place.process and place.process.pid == ended[0]:
                        self._on_exit(place, place.process, os.waitstatus_to_exitcode(ended[1]))

    def _on_exit(self, place: _RestartState, process: _Process, code: int) -> None:
        process.read_reports()
        process.pipe.close()
        place.process = None
        stage = process.report.stage
        account = process.report.error or f"Worker process {process.pid} {how_it_ended(code)}."
        if process.dismissed:
            if self._stopping and code not in (0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP):
                self._error = self._error or account
        elif not (self._burst and stage == "finished"):
            steady = monotonic() - process.running_since >= _STEADY
            place.pause = 0.0 if steady else place.pause
            self._replace(place, account, failed=stage in ("loading", "failed") and not steady)

    def _replace(self, place: _RestartState, account: str, *, failed: bool) -> None:
        """Always restart after a crash, which one job may cause. Failed starts are limited."""
        place.chances = place.chances - 1 if failed else _FAILED_RESTARTS
        if place.chances:
            place.pause = min(_LONGEST_PAUSE, 2 * place.pause or _FIRST_PAUSE)
            place.start_at = monotonic() + place.pause
            log.error("%s Starting another in %g s.", account, place.pause)
        elif self._watcher:
            place.start_at = math.inf
            log.error("%s\nWaiting for a file to change.", account)
        else:
            self._error = account
            self._stop()

    def _kill_overdue(self) -> None:
        for process in self._processes:
            if process.kill_at <= monotonic():
                log.error("Worker process %d has not stopped in time. Killing it.", process.pid)
                os.kill(process.pid, signal.SIGKILL)
                process.kill_at = math.inf

    def _reload_on_change(self) -> None:
        if self._watcher and (path := self._watcher.changed()) and not self._stopping:
            log.info("%s has changed. Reloading.", path)
            for place in self._places:
                place.start_at, place.pause, place.chances = 0.0, 0.0, 1
                if place.process:
                    place.process.dismiss()


def require_fork() -> None:
    if not hasattr(os, "fork"):
        raise ConfigError("--processes and --reload need fork(). Start each worker separately.")


class _Signals:
    """Turns signals into bytes on a socket, to be waited for along with the pipes."""

    def __init__(self) -> None:
        self.numbers = [signal.SIGCHLD, signal.SIGINT, signal.SIGTERM]
        self.numbers += [signal.SIGUSR1, signal.SIGUSR2]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            self.numbers.append(signal.SIGHUP)
        self.reader, self._writer = socket.socketpair()
        self.reader.setblocking(False)
        self._writer.setblocking(False)
        self._earlier_fd = signal.set_wakeup_fd(self._writer.fileno())
        self._earlier: dict[int, Any] = {n: signal.signal(n, lambda *_: None) for n in self.numbers}

    def received(self) -> list[int]:
        try:
            return [number for number in self.reader.recv(4096) if number in self.numbers]
        except BlockingIOError:
            return []

    def restore(self) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        signal.set_wakeup_fd(self._earlier_fd)
        self.reader.close()
        self._writer.close()
