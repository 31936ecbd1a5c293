"""The program that a child process runs: import the application, then run the jobs it is sent."""

import dataclasses
import errno
import importlib
import logging
import multiprocessing.spawn
import os
import signal
import sys
import threading
import time
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from contextvars import Context
from multiprocessing.connection import Connection
from typing import Any

import msgspec
from anyio.from_thread import start_blocking_portal

from liteq._client.core import Core, cores
from liteq._client.target import IMPORTING, load_app
from liteq._errors import ConfigError
from liteq._model.failure import failure_of
from liteq._model.job import Outcome, Progress
from liteq._model.settings import StoreSettings
from liteq._worker import app_connections
from liteq._worker.attempt import Attempt
from liteq._worker.batch import attempt_of
from liteq._worker.calling import run_job
from liteq._worker.executors import tasks
from liteq._worker.stop_signal import StopSignal

_WATCH_EVERY = 0.2


class ChildSetup(msgspec.Struct):
    """What a new child needs to import the app and open its store."""

    worker_pid: int
    target: str | None
    modules: list[str]
    script: dict[str, str]
    argv: list[str]
    tasks: list[str]
    store: StoreSettings
    max_payload: int
    log_levels: dict[str, int]


class Reply(msgspec.Struct):
    """One message from a child to its worker."""

    ready: bool = False
    began: bool = False
    progress: Progress | None = None
    log: dict[str, Any] | None = None
    unconfirmed_step: str | None = None  # Its record is in a transaction that a kill would undo.
    outcome: Outcome | None = None
    refusal: str | None = None  # Why the child could not start.
    short_of_resources: bool = False


def setup_for(core: Core, target: str | None) -> ChildSetup:
    own = {name: d for name, d in core.definitions.items() if d.in_child_process}
    modules = {getattr(definition.fn, "__module__", "") for definition in own.values()}
    script = {}
    if "__main__" in modules:
        entry = sys.modules["__main__"]
        if spec := getattr(entry, "__spec__", None):
            script["init_main_from_name"] = spec.name
        elif path := getattr(entry, "__file__", None):
            script["init_main_from_path"] = os.path.abspath(path)
    return ChildSetup(
        os.getpid(),
        target,
        [*sorted(modules - {"__main__"}), *core.config.include],
        script,
        sys.argv,
        list(own),
        core.store.database.portable_settings(),
        core.config.max_payload,
        {logger.name: logger.level for logger in _loggers() if logger.level},
    )


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    signals = _leave_stopping_to_the_worker()
    app_connections.watch_forks()  # A job may fork.
    with Connection(descriptor) as pipe, ExitStack() as stack, suppress(EOFError, ConnectionError):
        setup: ChildSetup = pipe.recv()
        sys.argv[:] = setup.argv
        reporter = _Reporter(pipe, setup.worker_pid)
        portal = stack.enter_context(start_blocking_portal())
        try:
            core = _import_app(setup)
            stack.enter_context(portal.wrap_async_context_manager(core.hooks.lifespan()))
        except BaseException as error:
            reporter.send(
                Reply(refusal=str(failure_of(error)), short_of_resources=_is_shortage(error))
            )
            return
        reporter.take_over_logging(setup.log_levels)
        reporter.send(Reply(ready=True))
        while claim := pipe.recv():
            if (definition := core.definitions.get(claim.task)) is None:
                reporter.send(Reply(refusal=_not_registered(claim.task, setup)))
                return
            attempt = attempt_of(core, claim)
            signals.clear()
            attempt.stop_signal = StopSignal(lambda: bool(signals))
            attempt.on_unconfirmed_step = lambda name: reporter.send(Reply(unconfirmed_step=name))
            reporter.send(Reply(began=True))
            reporter.attempt = attempt
            if definition.is_async:
                running = portal.start_task_soon(tasks.run_alone, attempt)
                while not wait([running], _WATCH_EVERY / 4).done:
                    pass  # Only this thread handles a signal, and another may have received it.
                outcome = running.result()
                del running
            else:
                outcome = Context().run(run_job, attempt)
            with suppress(Exception):  # A kill during a later job would lose what is buffered.
                sys.stdout.flush()
            attempt.drop_payload()
            reporter.send(Reply(outcome=outcome))
            del claim, attempt, outcome  # An idle child keeps nothing of its last job.


def _leave_stopping_to_the_worker() -> list[int]:
    """systemd sends SIGTERM to every process of a service. Returns the list of those received."""
    received: list[int] = []
    # SIG_IGN would pass to the programs that a job starts.
    signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    return received


def _is_shortage(error: BaseException) -> bool:
    lacks = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ENOSPC)
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in lacks)


def _import_app(setup: ChildSetup) -> Core:
    os.environ[IMPORTING] = "1"
    named = [load_app(setup.target)._core] if setup.target else []
    if setup.script:
        multiprocessing.spawn.prepare(setup.script)  # Runs it, but not its main block.
    for module in setup.modules:
        importlib.import_module(module)
    del os.environ[IMPORTING]
    if not cores:
        raise ConfigError(_not_registered(setup.tasks[0], setup))
    core = max([*named, *cores], key=lambda core: len(core.definitions.keys() & setup.tasks))
    core.close()
    settings = msgspec.structs.asdict(setup.store)
    core.reconfigure(dataclasses.replace(core.config, max_payload=setup.max_payload, **settings))
    return core


def _not_registered(task: str, setup: ChildSetup) -> str:
    return (
        f"Importing {', '.join(setup.modules) or 'the script'} did not register {task}. "
        "Define it at the top level of a module."
    )


def _loggers() -> list[logging.Logger]:
    known = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(logger for logger in known if isinstance(logger, logging.Logger))]


class _Reporter(logging.Handler):
    """Sends progress and log records to the worker, and ends this process when that is gone."""

    def __init__(self, pipe: Connection, worker_pid: int) -> None:
        super().__init__()
        self.attempt: Attempt | None = None
        self._pipe = pipe
        self._sending = threading.RLock()
        self._pid, self._worker_pid = os.getpid(), worker_pid
        threading.Thread(target=self._watch, name="liteq-child", daemon=True).start()

    def take_over_logging(self, levels: dict[str, int]) -> None:
        """The worker has the handlers that importing the app sets up, and would repeat them."""
        for logger in _loggers():
            logger.handlers, logger.propagate = [], True
        logging.root.addHandler(self)
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)

    def send(self, reply: Reply) -> None:
        with self._sending, suppress(OSError):  # The worker is gone, which `_watch` acts on.
            if reply.outcome:
                self.attempt = None
            self._pipe.send(reply)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception:
            self.handleError(record)
            return
        # The worker reads only while a job runs.
        if self.attempt is not None and os.getpid() == self._pid:
            simple = (str, int, float, bool)
            fields = {name: value for name, value in vars(record).items() if type(value) in simple}
            self.send(Reply(log=fields | {"msg": record.message}))
        elif record.levelno >= logging.WARNING:
            print(text, file=sys.stderr)

    def _watch(self) -> None:
        while os.getppid() == self._worker_pid:
            with self._sending:
                if self.attempt and self.attempt.progress:
                    self.send(Reply(progress=self.attempt.progress))
            time.sleep(_WATCH_EVERY)
        os.killpg(0, signal.SIGKILL)
