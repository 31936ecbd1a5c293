"""The ways to run a worker: blocking, in a background thread, or on the caller's loop."""

import importlib.util
import logging
import os
import threading
from asyncio import CancelledError
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Self, Unpack

import anyio

from liteq._client.app import App
from liteq._client.target import IMPORTING
from liteq._errors import ConfigError
from liteq._util.checks import Duration, seconds
from liteq._util.text import escape_traceback
from liteq._util.threads import off_loop
from liteq._worker import app_connections
from liteq._worker.main_loop import MainLoop
from liteq._worker.options import Tuning, resolve
from liteq._worker.own_loop import run_loop
from liteq._worker.run import Run
from liteq._worker.shutdown import Shutdown
from liteq._worker.signals import Signals
from liteq._worker.waking import Loop

log = logging.getLogger("liteq.worker")
log.addFilter(escape_traceback)

_START_WAIT = 2.0


class Worker:
    """Runs an App's jobs, `concurrency` (10) at a time, and fires its schedules.

    `queues=None` is all queues. An option that is left out is read from its LITEQ_* variable.
    Durations are seconds or timedeltas.
    """

    def __init__(
        self,
        app: App,
        concurrency: int | None = None,
        queues: Iterable[str] | None = None,
        **options: Unpack[Tuning],
    ) -> None:
        if not isinstance(app, App):
            raise ConfigError(f"Worker takes a liteq.App, not a {type(app).__name__}.")
        self._core = app._core
        self._settings = resolve({"concurrency": concurrency, "queues": queues, **options})
        self._target: str | None = None  # "module:attribute", where a runner knows it.
        # True in a web server, which must come up whatever the store's state.
        self._waits_for_store = False
        self._run: Run | None = None
        self._pid = 0

    def run(self, burst: bool = False) -> None:
        """Block until stopped or, in a burst, until there is nothing to run.

        In the main thread, SIGINT or SIGTERM stops it gracefully, and a second one ends the wait.
        """
        with Signals() as signals:
            run = self._start_thread(burst=burst, restarts=False)
            shutdown, drain_timeout = run.shutdown, self._settings.drain_timeout
            shutdown.drained.when_set(signals.wake)
            while left := shutdown.drain_time_left():
                if signals.wait(min(left, 1.0)):  # Another thread may bring the deadline forward.
                    self._ask_to_stop(drain_timeout)
                    drain_timeout = 0
            self._warn_unless_drained()
            shutdown.closed.when_set(signals.wake)
            close_by = monotonic() + shutdown.closing_time()
            while not shutdown.closed and (left := close_by - monotonic()) > 0:
                if signals.wait(left):
                    break
        if run.error:
            raise run.error

    def start(self) -> None:
        """Start in a background thread. An unreachable store is retried; other errors raise.

        If the worker fails later for an unforeseen reason, it logs that and starts again.
        """
        run = self._start_thread(burst=False, restarts=True)
        with self._starting(run):
            run.started.wait(_START_WAIT if self._waits_for_store else None)

    def stop(self, timeout: Duration | None = None) -> None:
        """Claim no more, and wait `timeout` (or `drain_timeout`) seconds for running jobs.

        It does nothing if the worker is not running in this process.
        """
        if shutdown := self._ask_to_stop(timeout):
            while shutdown.drain_time_left():
                shutdown.drained.wait(0.1)  # Another call may bring the deadline forward.
            self._warn_unless_drained()
            shutdown.closed.wait(shutdown.closing_time())

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        run = self._new_run(burst=False, restarts=True)
        Loop().spawn(partial(self._serve_on_callers_loop, run), copy_context())
        with self._starting(run):
            await run.started.await_(_START_WAIT if self._waits_for_store else None)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if shutdown := self._ask_to_stop(None):
            with anyio.CancelScope(shield=True):
                await shutdown.drained.await_(shutdown.drain_time_left())
                self._warn_unless_drained()
                await shutdown.closed.await_(shutdown.closing_time())

    def _warn_unless_drained(self) -> None:
        """The store thread cannot say so itself while it waits for an answer."""
        if self._run and self._run.has_store_thread and not self._run.shutdown.drained:
            log.warning(
                "The store gave no answer during the stop. Jobs whose outcomes it has not stored "
                "run again if this process ends."
            )

    @contextmanager
    def _starting(self, run: Run) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._ask_to_stop(0)
            raise
        run.started.set()  # From here on, errors are logged.
        if run.error and not run.restarts:
            raise run.error

    def _new_run(self, *, burst: bool, restarts: bool) -> Run:
        if IMPORTING in os.environ:
            raise ConfigError(
                "A job's child process imported a module that starts a worker. Put that under "
                '`if __name__ == "__main__":`.'
            )
        if self._run and self._pid == os.getpid() and not self._run.is_over:
            raise ConfigError("This Worker is running already. Stop it first, or make another.")
        self._core.import_includes()
        app_connections.watch_forks()  # A job may fork.
        self._run, self._pid = Run(burst, self._waits_for_store, restarts), os.getpid()
        return self._run

    def _start_thread(self, *, burst: bool, restarts: bool) -> Run:
        kind = self._settings.loop
        if importlib.util.find_spec(kind) is None:
            raise ConfigError(f"loop={kind!r} is not installed. Install it, or leave loop= out.")
        run = self._new_run(burst=burst, restarts=restarts)
        main = partial(self._serve_on_own_loop, run)
        threading.Thread(target=main, name="liteq-loop", daemon=True).start()
        return run

    def _ask_to_stop(self, timeout: Duration | None) -> Shutdown | None:
        if self._run is None or self._pid != os.getpid():
            return None
        drain = self._settings.drain_timeout if timeout is None else seconds(timeout, "timeout")
        self._run.asked_to_stop.set()
        shutdown = self._run.shutdown  # Read second: a later run sees the flag before it begins.
        shutdown.request(drain)
        return shutdown

    def _serve_on_own_loop(self, run: Run | None) -> None:
        while run:
            try:
                run_loop(self._settings.loop, partial(self._serve, run))
            except BaseException as error:
                _fail(run, error)
            finally:
                run.end()
            run = self._restart(run)

    async def _serve_on_callers_loop(self, run: Run | None) -> None:
        while run:
            try:
                await self._serve(run)
            except anyio.get_cancelled_exc_class():
                if not run.asked_to_stop:
                    log.warning("The worker has stopped, since its task was cancelled.")
                run.restarts = False
                raise
            finally:
                run.end()
            run = self._restart(run)

    def _restart(self, ended: Run) -> Run | None:
        if run := ended.successor():
            log.error("The worker starts again in %g s.", run.pause)
            self._run = run
        return run

    async def _serve(self, run: Run) -> None:
        if run.pause and await run.asked_to_stop.await_(run.pause):
            return
        try:
            await off_loop(lambda: self._core.store)  # It imports the driver.
            async with self._core.hooks.lifespan():
                main_loop = MainLoop(self._core, self._settings, run, self._target)
                main_loop.start()
                run.has_store_thread = True
                try:
                    await run.shutdown.drained.await_()
                finally:
                    run.shutdown.request(0)
                    await main_loop.close_tasks()
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:
            _fail(run, error)


def _fail(run: Run, error: BaseException) -> None:
    if isinstance(error, CancelledError):  # The caller of `run` must not take it for its own.
        advice = "A job must cancel only tasks that it has made."
        cause, error = error, RuntimeError(f"A job cancelled the worker's own task. {advice}")
        error.__cause__ = cause
    run.fail(error)
    if run.started:
        log.error("The worker's loop or lifespan failed", exc_info=error)
