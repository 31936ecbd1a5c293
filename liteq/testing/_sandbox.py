"""An App on a temporary store, with a clock that the test moves."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self
from unittest.mock import patch

from liteq._client.app import App
from liteq._client.info import JobInfo, as_datetime, info_of
from liteq._client.job import Job
from liteq._client.task import Task
from liteq._codec.hints import safe_signature
from liteq._errors import ConfigError, did_you_mean
from liteq._model.job import FINISHED
from liteq._model.reports import JobFilter
from liteq._util.checks import MAX_INT, Duration, instant, integer, seconds
from liteq.testing import _commits, _loops
from liteq.testing._database import SandboxDatabase
from liteq.testing._runner import MAX_ATTEMPTS, Runner
from liteq.testing._stepper import Attempt, Run
from liteq.testing._store import SandboxStore
from liteq.testing._workers import HeldWorkers


@dataclass(frozen=True)
class Enqueued:
    """A job that has not finished, with its arguments as the task will get them."""

    job: Job[Any]
    task: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    info: JobInfo

    def __repr__(self) -> str:
        return _spell(self.task, self.args, self.kwargs)


class _Opened(NamedTuple):
    store: SandboxStore
    runner: Runner
    stack: ExitStack


class Sandbox:
    """Inside `with Sandbox(app)`, the App uses an empty SQLite store and no other.

    `now` sets the store's clock. With `schedules=False`, none of the App's schedules fires.
    With `eager=True`, an enqueue runs whatever is ready before it returns, or at the commit.
    `inbox` is a sync connection, from whose liteq_inbox the sandbox takes rows.
    """

    _runner_class = Runner

    def __init__(
        self,
        app: App,
        *,
        now: datetime | None = None,
        schedules: bool = True,
        eager: bool = False,
        inbox: object = None,
    ) -> None:
        if not isinstance(app, App):
            raise ConfigError(f"Sandbox takes a liteq.App, not a {type(app).__name__}.")
        self._core = app._core
        self._start = None if now is None else instant(now, "now")
        self._schedules = schedules
        self._eager = eager
        self._inbox = inbox
        self._opened: _Opened | None = None

    def __enter__(self) -> Self:
        if self._opened:
            raise ConfigError("This Sandbox is open already. Make another for a second store.")
        core = self._core
        core.import_includes()
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="liteq-"))
            database = SandboxDatabase(f"{folder}/jobs.db", core, self._joined_connection)
            store = SandboxStore(database, core, workers := HeldWorkers())
            stack.callback(store.close)
            store.tests_inbox.connection = self._inbox_connection
            if self._start is not None:
                store.database.clock_offset = self._start - store.now()
            stack.enter_context(patch.multiple(core, open_store=lambda: store, owns_threads=False))
            stack.enter_context(workers.holding(core))
            runner = self._runner_class(core, store, schedules=self._schedules)
            runner.stepper().fire_schedules()
            if self._eager:
                database.eager = runner
                stack.enter_context(_commits.listening(runner))
            self._opened = _Opened(store, runner, stack.pop_all())
        return self

    def __exit__(self, *exc_info: object) -> None:
        if opened := self._opened:
            self._opened = None
            opened.stack.close()

    # What was enqueued.

    def enqueued(self, task: object = None) -> list[Enqueued]:
        """The jobs that have not finished, oldest first: all of them, or one task's."""
        self._store.tests_inbox.take()
        rows = self._store.reports.jobs(JobFilter(), MAX_INT, bodies=True)
        calls = []
        for state, row in reversed(rows):
            if state not in FINISHED:
                definition = self._core.definition(row.task)
                args, kwargs = definition.signature.decode_call(row.payload or "")
                job = Job[Any](self._core, row.id)
                info = info_of(state, row, self._core)
                calls.append(Enqueued(job, definition.name, (*args,), kwargs, info))
        if task is None:
            return calls
        name = self._name_of(task)
        known = {*self._core.definitions, *(row.task for _, row in rows)}
        if isinstance(task, str) and name not in known:
            # A misspelt name would make every "nothing was enqueued" pass.
            raise ConfigError(f"No task is named {name!r}. {did_you_mean(name, known)}")
        return [call for call in calls if call.task == name]

    def assert_enqueued(self, task: object, /, *args: Any, **kwargs: Any) -> Enqueued:
        """The one unfinished job that makes this call, however its arguments were spelt."""
        __tracebackhide__ = True
        name = self._name_of(task)
        fn = self._core.definition(name).of_a_job
        wanted, calls = _bind(fn, args, kwargs), self.enqueued()
        found = [c for c in calls if c.task == name and _bind(fn, c.args, c.kwargs) == wanted]
        if len(found) != 1:
            listing = "".join(f"\n  {call!r}" for call in calls) or " nothing"
            raise AssertionError(
                f"Expected one {_spell(name, args, kwargs)}, and found {len(found)}. "
                f"Enqueued:{listing}"
            )
        return found[0]

    # Time.

    @property
    def now(self) -> datetime:
        """The store's clock, which runs on from wherever it is moved to."""
        return as_datetime(self._store.now())

    def advance(self, time: Duration | datetime) -> None:
        """Move the clock forward by a duration, or to a time. Nothing runs meanwhile."""
        self._open.runner.stepper().fire_schedules()
        self._store.database.clock_offset += self._seconds_to(time, "time")

    # Running.

    def run(
        self,
        until: Duration | datetime = 0,
        *,
        max_attempts: int = MAX_ATTEMPTS,
        raise_errors: bool = False,
    ) -> list[Attempt]:
        """Run what is due, one job at a time and in this thread, and return the attempts.

        With `until`, a duration or a time, the clock moves there and stops for all that falls due.
        With `raise_errors`, the first attempt that fails ends the run, which raises its exception.
        """
        __tracebackhide__ = True
        if _loops.loop_is_running():
            raise ConfigError("run() was called on an event loop. Use `await sandbox.arun()`.")
        run = Run(integer(max_attempts, "max_attempts", least=1), raise_errors)
        self._open.runner.run(self._seconds_to(until, "until"), run)
        if run.error is not None:
            raise run.error
        return run.attempts

    async def arun(
        self,
        until: Duration | datetime = 0,
        *,
        max_attempts: int = MAX_ATTEMPTS,
        raise_errors: bool = False,
    ) -> list[Attempt]:
        """The same for an async test. Async jobs run on its loop, and sync jobs block it."""
        __tracebackhide__ = True
        run = Run(integer(max_attempts, "max_attempts", least=1), raise_errors)
        await self._open.runner.arun(self._seconds_to(until, "until"), run)
        if run.error is not None:
            raise run.error
        return run.attempts

    def _seconds_to(self, time: Duration | datetime, option: str) -> float:
        if not isinstance(time, datetime):
            return seconds(time, option)
        if (ahead := instant(time, option) - self._store.now()) < 0:
            raise ConfigError(
                f"{time} is before the sandbox's {self.now}, and its clock only moves forward. "
                "Start it earlier with Sandbox(app, now=…)."
            )
        return ahead

    def _name_of(self, task: object) -> str:
        if not isinstance(task, Task | str):
            raise ConfigError(f"{task!r:.80} is not a task. Give a task of the App, or its name.")
        if isinstance(task, Task) and task._core is not self._core:
            raise ConfigError(f"{task.name} is another App's task. Give that App a Sandbox too.")
        return self._core.definition(task if isinstance(task, str) else task.name).name

    def _inbox_connection(self) -> object:
        return self._inbox

    def _joined_connection(self) -> object:
        """A connection whose open transaction the real store would join unasked."""
        return None

    @property
    def _open(self) -> _Opened:
        if self._opened is None:
            raise ConfigError("This Sandbox is not open. Use it as `with Sandbox(app) as sandbox`.")
        return self._opened

    @property
    def _store(self) -> SandboxStore:
        return self._open.store


def _bind(fn: Callable[..., Any] | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """A form of the call in which positions, keywords and defaults make no difference."""
    if fn is None:
        return args, kwargs
    try:
        bound = safe_signature(fn).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return args, kwargs
    bound.apply_defaults()
    return bound.arguments


def _spell(task: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    parts = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
    return f"{task}({', '.join(parts)})"
