"""The object that an application builds its queue around."""

import os
from collections.abc import Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, Unpack, cast, overload
from zoneinfo import ZoneInfo

from liteq._client import schedules, stored_schedules
from liteq._client.batched import Async, BatchDecorator, BatchedTask, Item, Results
from liteq._client.config import AppOptions, Dsn
from liteq._client.core import Core
from liteq._client.define import OWNERS, define
from liteq._client.enqueue import Prepared, asubmit, jobs_and_connection, submit
from liteq._client.hooks import context_hook
from liteq._client.info import JobInfo
from liteq._client.job import Job, job_id, store_of
from liteq._client.late_declarations import warn_if_late
from liteq._client.options import BATCHED, TASK, BatchOptions, ScheduleOptions, TaskOptions, allowed
from liteq._client.stored_schedules import StoredScheduleOptions
from liteq._client.task import Decorator, Task, task_of
from liteq._errors import ConfigError, refuse_unknown
from liteq._model.job import State
from liteq._model.schedule import STORED
from liteq._schedules.cron import Cron
from liteq._util.checks import Duration, label, seconds
from liteq._util.loggers import keep_loggers_enabled
from liteq._util.threads import off_loop

if TYPE_CHECKING:
    from liteq._admin import Admin

P = ParamSpec("P")
T = TypeVar("T")
Hook = TypeVar("Hook", bound=Callable[..., Any])
DeadHook = TypeVar("DeadHook", bound=Callable[[JobInfo], Any])


class App:
    """A set of tasks and schedules, and the store that holds their jobs.

    `dsn` is a file's path, `sqlite:///path` or `postgresql://…`. Without one, it is `LITEQ_DSN`,
    or else `liteq.db`. Nothing is opened until it is needed.
    """

    def __init__(self, dsn: Dsn | None = None, **options: Unpack[AppOptions]) -> None:
        self._core = Core()
        self.configure(dsn, **options)

    def __repr__(self) -> str:
        return f"<App with {len(set(self._core.definitions.values()))} tasks>"

    def configure(self, dsn: Dsn | None = None, **options: Unpack[AppOptions]) -> None:
        """Change the DSN or other options, before the store is first used or after `close`."""
        self._core.reconfigure(self._core.config.updated(dsn, options))

    def close(self) -> None:
        """Close the store's connections. Using the App again opens new ones."""
        self._core.close()

    async def aclose(self) -> None:
        await off_loop(self.close)

    # Tasks and schedules.

    @overload
    def task(
        self, fn: Callable[P, Coroutine[Any, Any, T]], /, **options: Unpack[TaskOptions]
    ) -> Task[P, Coroutine[Any, Any, T], T]: ...
    @overload
    def task(self, fn: Callable[P, T], /, **options: Unpack[TaskOptions]) -> Task[P, T, T]: ...
    @overload
    def task(self, /, **options: Unpack[TaskOptions]) -> Decorator: ...
    def task(self, fn: Callable[..., Any] | None = None, /, **options: Unpack[TaskOptions]) -> Any:
        """Register a `def` or `async def` as a task. Durations are seconds or timedeltas."""
        refuse_unknown(options, allowed(TASK), "A task")
        if fn is None:
            return lambda fn: self.task(fn, **options)
        definition = define(fn, options)
        self._core.register(definition)
        return task_of(self._core, definition)

    @overload
    def batched(self, /, **options: Unpack[BatchOptions]) -> BatchDecorator: ...
    @overload
    def batched(
        self, fn: Callable[[list[Item]], Async[None]], /, **options: Unpack[BatchOptions]
    ) -> BatchedTask[Item, Async[None], None]: ...
    @overload
    def batched(
        self, fn: Callable[[list[Item]], Async[Results[T]]], /, **options: Unpack[BatchOptions]
    ) -> BatchedTask[Item, Async[Results[T]], T]: ...
    @overload
    def batched(
        self, fn: Callable[[list[Item]], None], /, **options: Unpack[BatchOptions]
    ) -> BatchedTask[Item, None, None]: ...
    @overload
    def batched(
        self, fn: Callable[[list[Item]], Results[T]], /, **options: Unpack[BatchOptions]
    ) -> BatchedTask[Item, Results[T], T]: ...
    def batched(
        self, fn: Callable[..., Any] | None = None, /, **options: Unpack[BatchOptions]
    ) -> Any:
        """Register a function of a list of items. Each item is enqueued as a job of its own.

        A call takes up to `size` items, once that many are ready or one has waited `max_wait`. It
        returns None, or a result for each item. An exception among those fails that item alone.
        """
        refuse_unknown(options, allowed(BATCHED), OWNERS[BATCHED])
        if fn is None:
            return lambda fn: self.batched(fn, **options)
        definition = define(fn, options, BATCHED)
        self._core.register(definition)
        return BatchedTask(self._core, definition)

    def ref(self, name: str) -> Task[..., Any, Any]:
        """A task by its name, for a producer that does not import it."""
        return Task(self._core, self._core.definition(label(name, "name")))

    def cron(
        self, expr: str, tz: str | ZoneInfo = "UTC", **options: Unpack[ScheduleOptions]
    ) -> Decorator:
        """Run a function at the times of a five-field cron expression."""
        timing = Cron(expr, tz)
        warn_if_late(self._core, "cron")
        return cast(Decorator, lambda fn: schedules.decorate(self._core, fn, timing, options))

    def every(self, seconds: Duration, **options: Unpack[ScheduleOptions]) -> Decorator:
        """Run a function at an interval, for the first time one interval from now."""
        timing = _interval(seconds)
        warn_if_late(self._core, "every")
        return cast(Decorator, lambda fn: schedules.decorate(self._core, fn, timing, options))

    def load_schedule(self, path: str | os.PathLike[str]) -> None:
        """Add all the schedules of a YAML file, or none of them."""
        schedules.load_file(self._core, path)

    def schedule(
        self,
        name: str,
        call: Prepared[Any],
        *,
        cron: str | None = None,
        tz: str | ZoneInfo | None = None,
        every: Duration | None = None,
        connection: object = None,
        **options: Unpack[StoredScheduleOptions],
    ) -> None:
        """Store a schedule that makes a prepared call, by `cron` (in UTC, or `tz`) or `every`.

        It replaces the one of that name, whose next tick stays if the timing is the same.
        """
        timing = stored_schedules.timing_of(cron, tz, every)
        schedule = stored_schedules.build(self._core, name, call, timing, options)
        self._core.store.schedules.put(schedule, connection)

    async def aschedule(
        self,
        name: str,
        call: Prepared[Any],
        *,
        cron: str | None = None,
        tz: str | ZoneInfo | None = None,
        every: Duration | None = None,
        connection: object = None,
        **options: Unpack[StoredScheduleOptions],
    ) -> None:
        timing = stored_schedules.timing_of(cron, tz, every)
        schedule = stored_schedules.build(self._core, name, call, timing, options)
        await (await store_of(self._core)).schedules.aput(schedule, connection)

    def unschedule(self, name: str, *, connection: object = None) -> bool:
        """Remove a schedule that no code declares. False if there was none. Its jobs stay."""
        name = stored_schedules.free_name(self._core, name)
        return self._core.store.schedules.remove(name, connection)

    async def aunschedule(self, name: str, *, connection: object = None) -> bool:
        name = stored_schedules.free_name(self._core, name)
        return await (await store_of(self._core)).schedules.aremove(name, connection)

    # Hooks.

    def around_enqueue(self, hook: Hook) -> Hook:
        """Enter a context manager around each enqueue. It may take the `OutgoingJob`."""
        self._core.hooks.around_enqueue.append(context_hook(hook, "around_enqueue"))
        return hook

    def around_job(self, hook: Hook) -> Hook:
        """Enter a context manager around each attempt, where it runs. It may take the job."""
        self._core.hooks.around_job.append(context_hook(hook, "around_job"))
        return hook

    def worker_lifespan(self, hook: Hook) -> Hook:
        """Enter a context manager before a worker's first job, and leave it after its last."""
        self._core.hooks.worker_lifespan.append(context_hook(hook, "worker_lifespan"))
        return hook

    def on_dead(self, hook: DeadHook) -> DeadHook:
        """Call a function with the `JobInfo` of each job that dies, in the worker that saw it."""
        self._core.hooks.on_dead.append(hook)
        return hook

    # Jobs.

    def enqueue_many(
        self, jobs: Iterable[Prepared[T]], *, connection: object = None
    ) -> list[Job[T]]:
        """Commit prepared jobs in one transaction, and return them in order."""
        return submit(self._core, *jobs_and_connection(self._core, jobs, connection))

    async def aenqueue_many(
        self, jobs: Iterable[Prepared[T]], *, connection: object = None
    ) -> list[Job[T]]:
        return await asubmit(self._core, *jobs_and_connection(self._core, jobs, connection))

    def job(self, id: int) -> Job[Any]:
        """A handle on the job with this id. It does not touch the store."""
        return Job(self._core, job_id(id))

    @property
    def admin(self) -> "Admin":
        """Status, search, bulk changes, backup and diagnosis."""
        from liteq._admin import Admin  # Most processes never need it.

        return Admin(self._core)

    def counts(self) -> dict[State, int]:
        """How many jobs are waiting, ready, running, done, dead and cancelled."""
        return self._core.store.reports.counts()

    async def acounts(self) -> dict[State, int]:
        return await off_loop(self.counts)

    def pause(self, queue: str | None = None, *, schedule: str | None = None) -> None:
        """Stop all workers from starting a queue's jobs, or from firing a schedule."""
        self._set_paused(queue, schedule, True)

    async def apause(self, queue: str | None = None, *, schedule: str | None = None) -> None:
        await off_loop(self.pause, queue, schedule=schedule)

    def resume(self, queue: str | None = None, *, schedule: str | None = None) -> None:
        """Undo `pause`. A schedule goes on from now, without the ticks that it missed."""
        self._set_paused(queue, schedule, False)

    async def aresume(self, queue: str | None = None, *, schedule: str | None = None) -> None:
        await off_loop(self.resume, queue, schedule=schedule)

    def _set_paused(self, queue: str | None, schedule: str | None, paused: bool) -> None:
        if (queue is None) == (schedule is None):
            raise ConfigError("Give either a queue's name or schedule=, and not both.")
        store = self._core.store
        if schedule is None:
            store.jobs.pause_queue(label(queue, "queue"), paused)
            return
        rows = store.schedules.load([label(schedule, "schedule")])
        if rows and rows[0].declared_by == STORED:
            store.schedules.pause_stored(schedule, paused)
        elif rows or schedule in self._core.schedules:
            store.schedules.pause(schedule, paused)
        else:
            raise stored_schedules.unknown(self._core, schedule)


def _interval(value: Duration) -> float:
    return seconds(value, "every", positive=True)


keep_loggers_enabled()
