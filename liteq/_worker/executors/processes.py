"""The pool of child processes for `executor="process"`. A job thread waits on each."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from time import monotonic

from liteq._client.core import Core
from liteq._errors import ConfigError, StoreError
from liteq._model.job import Outcome
from liteq._util.text import how_it_ended
from liteq._worker.attempt import Attempt, CannotStart
from liteq._worker.child_limits import ChildLimits
from liteq._worker.executors.child import ChildSetup, Reply, main, setup_for
from liteq._worker.executors.lifeline import Lifeline
from liteq._worker.quarantine import CRASHES_BEFORE_ALONE

log = logging.getLogger("liteq.worker")

_LOOK_EVERY = 0.05
_CLOSING_TIME = 2.0  # For an idle child to close its lifespan.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {main.__module__} import main; main()"


class Child:
    """Owns one child process and the pipe to it."""

    def __init__(self, setup: ChildSetup) -> None:
        self._lifeline = Lifeline()
        with self._lifeline.far_end as far_end:
            self._start(far_end.fileno())
        self.ready = False
        self.jobs_run = 0
        self.unconfirmed_steps: list[str] = []  # Those of its current job.
        self.send(setup)

    def _start(self, lifeline: int) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # A new interpreter, since a fork of this threaded process could inherit held locks.
            # Its own session keeps Ctrl-C from it, and lets us kill whatever it has started.
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), lifeline],
                start_new_session=True,
            )
            self._lifeline.tie(self._process.pid)
            self._pipe: Connection[object, Reply] = Connection(ours.detach())

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: object) -> None:
        with suppress(OSError):  # `receive` reports a child that has died.
            self._pipe.send(message)

    def receive(self) -> Reply | None:
        """The next reply, if one comes soon. EOFError if the child has died."""
        try:
            if self._pipe.poll(_LOOK_EVERY):
                return self._read()
        except OSError as error:
            raise EOFError from error
        # A process that the job has forked can hold the pipe open after the child's death.
        if not self.alive and not self._pipe.poll():
            raise EOFError
        return None

    def _read(self) -> Reply:
        reply = self._pipe.recv()
        if reply.unconfirmed_step:
            self.unconfirmed_steps.append(reply.unconfirmed_step)
        return reply

    def dismiss(self) -> None:
        """Let an idle child close its lifespan and exit."""
        self.send(None)

    def end(self, timeout: float = 0.0) -> str:
        """Give the child `timeout` seconds to exit, kill its group, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        code = self._process.wait()
        with suppress(EOFError, OSError):  # It may have told of a step just before its end.
            os.set_blocking(self._pipe.fileno(), False)
            while True:
                self._read()
        self._pipe.close()
        self._lifeline.close()
        return how_it_ended(code)


class Children:
    """Owns the idle child processes, and lends one to each job."""

    def __init__(self, core: Core, target: str | None, limits: ChildLimits) -> None:
        self._core = core
        self._target = target
        self._limits = limits
        self._idle: list[Child] = []
        self._closed = False
        self._closing = threading.Lock()

    def run(self, attempt: Attempt) -> Outcome:
        try:
            child = self._take()
        except (OSError, MemoryError, StoreError) as error:
            return attempt.outcome(error=CannotStart(f"no process could start for it ({error})"))
        try:
            outcome = self._wait_for_outcome(child, attempt)
        except EOFError:
            how = child.end(timeout=1.0)
            if not child.ready:  # It had not been sent the job.
                return attempt.outcome(error=CannotStart(f"its process {how} while starting"))
            attempt.inherit_steps(child.unconfirmed_steps)
            return attempt.crashed(how, final=attempt.claim.crashes >= CRASHES_BEFORE_ALONE)
        except (CannotStart, ConfigError) as error:
            child.end()
            return attempt.outcome(error=error)
        if outcome is None:
            child.end()
            attempt.inherit_steps(child.unconfirmed_steps)
            return attempt.stopped()
        child.unconfirmed_steps.clear()
        self._put_back(child)
        return outcome

    def close(self) -> None:
        with self._closing:
            idle, self._idle, self._closed = self._idle, [], True
        for child in idle:
            child.dismiss()
        deadline = monotonic() + _CLOSING_TIME
        for child in idle:
            child.end(max(0.0, deadline - monotonic()))

    def _take(self) -> Child:
        with suppress(IndexError):
            while not (child := self._idle.pop()).alive:
                child.end()
            return child
        return Child(setup_for(self._core, self._target))

    def _put_back(self, child: Child) -> None:
        child.jobs_run += 1
        if why := self._limits.passed_by(child.pid, child.jobs_run):
            # Before the job's slot is freed, so that the old child is gone when a new one starts.
            child.dismiss()
            child.end(_CLOSING_TIME)
            with suppress(Exception):  # A broken handler must not cost the job its outcome.
                log.info("Child process %d %s, and is replaced", child.pid, why)
            return
        with self._closing:
            self._idle.append(child)
        if self._closed:
            self.close()

    def _wait_for_outcome(self, child: Child, attempt: Attempt) -> Outcome | None:
        """Wait for the outcome. None if the child has to be killed."""
        if child.ready:
            child.send(attempt.claim)
        while not attempt.should_stop:
            reply = child.receive()
            if reply is None:
                continue
            if reply.refusal:
                kind = CannotStart if reply.short_of_resources else ConfigError
                raise kind(f"The job's process could not load the app: {reply.refusal}")
            if reply.ready:  # Sent earlier, a large job would block us until the import ends.
                child.ready = True
                child.send(attempt.claim)
            if reply.began:
                attempt.begin()  # A timeout does not count the child's start-up.
            if reply.log:
                _log(reply.log)
            attempt.progress = reply.progress or attempt.progress
            if reply.outcome:
                return reply.outcome
        return None


def _log(fields: dict[str, object]) -> None:
    record = logging.makeLogRecord(fields)
    logger = logging.getLogger(record.name)
    if logger.isEnabledFor(record.levelno):
        with suppress(Exception):  # A broken handler must not cost the job its outcome.
            logger.handle(record)
