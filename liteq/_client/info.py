"""What is known about a job, as users see it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, overload

import msgspec

from liteq._client.core import Core
from liteq._client.definition import Definition
from liteq._client.params import params_of
from liteq._codec import Signature, ValueCodec, preview_call
from liteq._errors import ConfigError, JobNotFound, LiteqError
from liteq._model.job import EARLIER, State
from liteq._model.reports import JobFilter, JobRow
from liteq._model.stored import Failure, read_extras, read_failures

# The type of the failure that a job records when it succeeds with a result that cannot be stored.
UNSTORED_RESULT = "ResultUnavailable"

METADATA = ValueCodec("metadata")


class _Counts(dict[State, int]):
    def __missing__(self, state: State) -> int:
        return 0


class _WithParams:
    """In a slot, the App stays out of `vars(info)`, and out of copies and pickles."""

    __slots__ = ("_read_params",)

    @property
    def params(self) -> dict[str, Any]:
        """The arguments by parameter name. Without the task's function, `args` has the unnamed."""
        read: Callable[[], dict[str, Any]] | None = getattr(self, "_read_params", None)
        if read is None:
            raise ConfigError("A copy of a JobInfo has no params. Read them from job.info().")
        return read()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True, kw_only=True)
class JobInfo(_WithParams):
    """A job at one moment. Times are aware, in UTC."""

    id: int
    task: str
    queue: str
    priority: int
    state: State
    arguments: str  # For people to read, and shortened if long.
    attempts: int
    crashes: int
    error: str | None  # The latest, unless the job has succeeded since.
    errors: tuple[Failure, ...]  # The last 20, oldest first.
    progress: tuple[float, float | None] | None  # (done, total)
    overdue: bool  # It is running past its timeout, in a thread.
    worker: str | None  # The id of the last worker to run it.
    pin: int | None
    unique_key: str | None
    schedule: str | None
    parents: tuple[int, ...]
    metadata: dict[str, Any]
    enqueued_at: datetime
    scheduled_at: datetime  # When it was first planned to run.
    due_at: datetime | None  # When a waiting job's time comes.
    expires_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    cancelling: bool = False  # It is running, and has been asked to stop.
    progress_message: str | None = None
    children: dict[State, int] = field(default_factory=_Counts)  # A state with none reads as 0.
    gathered_by: int | None = None
    tags: tuple[str, ...] = ()  # In alphabetical order.


def _read_params(core: Core | None, task: str, id: int, payload: bytes | str | None) -> Any:
    if payload is None and core:  # A list of jobs leaves out long payloads.
        found = core.store.reports.jobs(JobFilter(ids=(id,)), 1, bodies=True)
        payload = found[0][1].payload if found else None
    if payload is None:
        raise JobNotFound(
            f"Job {id} is no longer kept, and a listing leaves out long arguments. "
            "Read `params` sooner, or raise the task's `keep`."
        )
    definition = core.definition(task) if core else Definition(task, Signature(task))
    return params_of(definition.of_a_job, *definition.signature.decode_call(payload))


def info_of(state: State, row: JobRow, core: Core | None = None) -> JobInfo:
    """`core` knows the names and types for `params`."""
    extras = read_extras(row.extras)
    errors = tuple(read_failures(row.errors))
    # An earlier attempt may have raised an error of that name, but then it has a traceback.
    unstored = errors and errors[-1].type == UNSTORED_RESULT and not errors[-1].traceback
    stands = errors and (state != "done" or unstored)
    metadata: dict[str, Any] = {}
    progress = None
    with suppress(LiteqError):
        metadata = METADATA.decode_result(extras.metadata) or {}
    with suppress(msgspec.DecodeError):
        progress = msgspec.json.decode(row.progress or "", type=tuple[Any, Any])
    info = JobInfo(
        id=row.id,
        task=row.task,
        queue=row.queue,
        priority=row.priority,
        state=state,
        arguments="…" if row.payload is None else preview_call(row.payload),
        attempts=row.attempts,
        crashes=row.crashes,
        error=str(errors[-1]) if stands else None,
        errors=errors,
        progress=progress,
        overdue=bool(row.overdue) and state == "running",
        worker=row.worker,
        pin=row.pin or None,
        unique_key=row.unique_key and row.unique_key.removesuffix(EARLIER),
        schedule=extras.schedule,
        parents=extras.parents,
        metadata=metadata,
        enqueued_at=as_datetime(row.enqueued_at),
        scheduled_at=as_datetime(row.scheduled_at),
        due_at=as_datetime(row.due_at if state == "waiting" else None),
        expires_at=as_datetime(row.expires_at),
        started_at=as_datetime(row.started_at),
        finished_at=as_datetime(row.finished_at),
        cancelling=bool(row.cancelling) and state == "running",
        progress_message=row.progress_message or None,
        children=_Counts(row.children or {}),
        gathered_by=extras.gathered_by,
        tags=row.tags,
    )
    read_params = partial(_read_params, core, row.task, row.id, row.payload)
    object.__setattr__(info, "_read_params", read_params)
    return info


@overload
def as_datetime(at: float) -> datetime: ...
@overload
def as_datetime(at: None) -> None: ...
def as_datetime(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(at, UTC)
