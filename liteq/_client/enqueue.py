"""From prepared jobs to committed ones, through the hooks and any caller's connection."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from liteq._client.core import Core
from liteq._client.info import METADATA
from liteq._client.job import Job, store_of
from liteq._errors import ConfigError
from liteq._model.job import Inserted
from liteq._model.stored import NO_EXTRAS, NewJob

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Prepared(Generic[T_co]):
    """A checked and encoded call of a task, for `enqueue_many`, `schedule` or `gather`."""

    __slots__ = ("_connection", "_core", "_job")

    def __init__(self, core: Core, job: NewJob, connection: object) -> None:
        self._core = core
        self._job = job
        self._connection = connection

    def __repr__(self) -> str:
        return f"<Prepared {self._job.task}>"


class OutgoingJob:
    """What an `around_enqueue` hook is given.

    What it puts in `metadata` before it yields travels with the job. `id` is set afterwards.
    """

    def __init__(self, job: NewJob) -> None:
        self.task = job.task
        self.queue = job.queue
        self.metadata: dict[str, Any] = (
            METADATA.decode_result((job.extras or NO_EXTRAS).metadata) or {}
        )
        self.id: int | None = None


def jobs_and_connection(
    core: Core, prepared: Iterable[Prepared[T]], connection: object
) -> tuple[list[NewJob], object]:
    """The jobs that `enqueue_many` was given, and the one connection that they share."""
    if not isinstance(prepared, Iterable):
        raise ConfigError(f"enqueue_many was given {prepared!r:.80}. Give it a list of jobs.")
    jobs = []
    for item in prepared:
        if not isinstance(item, Prepared) or item._core is not core:
            raise ConfigError(
                f"enqueue_many was given {item!r:.80}. It takes what `task.prepare(…)` returns, "
                "for tasks of the same App."
            )
        if item._connection is not None and item._connection is not connection:
            if connection is not None:
                raise ConfigError("A batch is one transaction. Give all its jobs one connection=.")
            connection = item._connection
        jobs.append(item._job)
    return jobs, connection


def submit(core: Core, jobs: Sequence[NewJob], connection: object) -> list[Job[Any]]:
    """Store the jobs. A worker claims them later, in `Dispatcher.finish_and_claim`."""
    if not jobs:
        return []
    if not core.hooks.around_enqueue:
        return _handles(core, jobs, core.store.jobs.enqueue(jobs, connection))
    with _Hooked(core, jobs) as hooked:
        hooked.inserted(core.store.jobs.enqueue(hooked.jobs, connection))
    return hooked.handles()


def submit_with(
    core: Core, jobs: Sequence[NewJob], write: Callable[[Sequence[NewJob]], Inserted]
) -> None:
    """Run the hooks around a write of the caller's own."""
    if not core.hooks.around_enqueue:
        write(jobs)
        return
    with _Hooked(core, jobs) as hooked:
        hooked.inserted(write(hooked.jobs))
    hooked.handles()  # It raises if a hook has swallowed an error.


async def asubmit(core: Core, jobs: Sequence[NewJob], connection: object) -> list[Job[Any]]:
    if not jobs:
        return []
    if not core.hooks.around_enqueue:
        return _handles(core, jobs, await _ainsert(core, jobs, connection))
    with _Hooked(core, jobs) as hooked:
        hooked.inserted(await _ainsert(core, hooked.jobs, connection))
    return hooked.handles()


async def _ainsert(core: Core, jobs: Sequence[NewJob], connection: object) -> Inserted:
    store = core.store if core.in_use else await store_of(core)
    return await store.jobs.aenqueue(jobs, connection)


def _handles(core: Core, jobs: Sequence[NewJob], inserted: Inserted) -> list[Job[Any]]:
    duplicates = inserted.duplicates
    if len(jobs) == 1 and jobs[0].extras is None:
        return [Job(core, inserted.ids[0], bool(duplicates))]
    return [
        Job(core, id, at in duplicates, (jobs[at].extras or NO_EXTRAS).keep == 0)
        for at, id in enumerate(inserted.ids)
    ]


def _swallowed() -> ConfigError:
    return ConfigError(
        "The job was not enqueued, and an around_enqueue hook swallowed the error. "
        "Let the hook raise what it catches."
    )


class _Hooked(ExitStack):
    """Every job's `around_enqueue` hooks, all open while the jobs are written."""

    def __init__(self, core: Core, jobs: Sequence[NewJob]) -> None:
        super().__init__()
        self.jobs = list(jobs)
        self._core = core
        self._outgoing = [OutgoingJob(job) for job in jobs]
        self._inserted: Inserted | None = None

    def __enter__(self) -> "_Hooked":
        with ExitStack() as stack:
            for at, outgoing in enumerate(self._outgoing):
                for hook in self._core.hooks.around_enqueue:
                    stack.enter_context(hook(outgoing))
                self.jobs[at] = self._stamp(self.jobs[at], outgoing.metadata)
            self.enter_context(stack.pop_all())
            return self
        raise _swallowed()

    def inserted(self, inserted: Inserted) -> None:
        self._inserted = inserted
        for outgoing, id in zip(self._outgoing, inserted.ids, strict=True):
            outgoing.id = id

    def handles(self) -> list[Job[Any]]:
        if self._inserted is None:
            raise _swallowed()
        return _handles(self._core, self.jobs, self._inserted)

    def _stamp(self, job: NewJob, metadata: dict[str, Any]) -> NewJob:
        text = METADATA.encode_result(metadata or None, self._core.config.max_payload)
        return replace(job, extras=replace(job.extras or NO_EXTRAS, metadata=text))
