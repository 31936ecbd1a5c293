"""A job as Django's TaskResult."""

import builtins
import dataclasses
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.utils import timezone

from liteq import _errors
from liteq._client.definition import Definition
from liteq._client.info import JobInfo, as_datetime, info_of
from liteq._client.job import Job
from liteq._model.job import State
from liteq._model.reports import JobFilter, JobRow
from liteq._model.stored import Failure
from liteq.contrib.django._api import base

_STATUS = {
    "waiting": "READY",
    "ready": "READY",
    "running": "RUNNING",
    "done": "SUCCESSFUL",
    "dead": "FAILED",
    "cancelled": "FAILED",
}


class TaskError(base.TaskError):
    @property
    def exception_class(self) -> type[BaseException]:
        """Django's own would import whatever module the stored row names."""
        parts = self.exception_class_path.split(".")
        for split in range(len(parts) - 1, 0, -1):
            found: Any = sys.modules.get(".".join(parts[:split]))
            for name in parts[split:]:
                found = getattr(found, "__dict__", {}).get(name)
            if isinstance(found, type) and issubclass(found, BaseException):
                return found
        raise _errors.ConfigError(
            f"{self.exception_class_path!r} is not an exception that this process has imported. "
            "Import its module first, or use exception_class_path."
        )


def new_result(task: Any, args: Any, kwargs: Any, alias: str) -> Any:
    """It has no id yet. Making it brings the arguments to JSON's types, or raises."""
    return base.TaskResult(
        task=task,
        id="",
        status=base.TaskResultStatus.READY,
        enqueued_at=None,
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=args,
        kwargs=kwargs,
        backend=alias,
        errors=[],
        worker_ids=[],
    )


def stored_result(task: Any, definition: Definition, alias: str, state: State, row: JobRow) -> Any:
    info = info_of(state, row)
    args, kwargs = definition.signature.decode_call(row.payload or "")
    workers = {failure.attempt: failure.worker for failure in info.errors}
    return amend(
        new_result(_as_enqueued(task, info, alias), [], {}, alias),
        # A schedule or a command can give values that Django would refuse, such as dates.
        args=list(args),
        kwargs=kwargs,
        id=str(info.id),
        status=base.TaskResultStatus[_STATUS[state]],
        enqueued_at=_local(info.enqueued_at),
        started_at=_local(info.started_at),
        last_attempted_at=_local(info.started_at),
        finished_at=_local(info.finished_at),
        errors=[_error(failure) for failure in info.errors],
        # Django counts attempts by this list.
        worker_ids=[workers.get(n + 1) or info.worker or "" for n in range(info.attempts)],
        _return_value=definition.signature.decode_result(row.result),
    )


def enqueued_at(job: Job[Any]) -> datetime | None:
    """The time that `get_result` will give, which is by the store's clock."""
    with suppress(_errors.StoreError):  # The job is stored, so its enqueue must not fail now.
        for _, row in job._core.store.reports.jobs(JobFilter(ids=(job.id,)), 1):
            return _local(as_datetime(row.enqueued_at))
    return _local(datetime.now(UTC))  # With keep=0 it can be gone already.


def amend(frozen: Any, **changes: object) -> Any:
    for name, value in changes.items():
        object.__setattr__(frozen, name, value)
    return frozen


def _as_enqueued(task: Any, info: JobInfo, alias: str) -> Any:
    # Not `using`, which would refuse a queue that has since been taken out of the settings.
    fields = {field.name: getattr(task, field.name) for field in dataclasses.fields(task)}
    # A tick's time, which is before its job's, is no `run_after`.
    ahead = info.scheduled_at > info.enqueued_at
    deferred = ahead or (info.scheduled_at < info.enqueued_at and not info.schedule)
    return amend(
        amend(object.__new__(type(task)), **fields),
        priority=info.priority,
        queue_name=info.queue,
        run_after=_local(info.scheduled_at) if deferred else None,
        backend=alias,
    )


def _local(at: datetime | None) -> datetime | None:
    return at if at is None or settings.USE_TZ else timezone.make_naive(at)


def _error(failure: Failure) -> Any:
    return TaskError(
        exception_class_path=_class_path(failure), traceback=failure.traceback or str(failure)
    )


def _class_path(failure: Failure) -> str:
    """The store has the class's name, and the end of the traceback has its module."""
    line = rf"^(?:  \| )?((?:[\w<>]+\.)+{re.escape(failure.type)})(?::|$)"
    if paths := re.findall(line, failure.traceback, re.MULTILINE):
        return str(paths[-1])
    if failure.traceback:
        return f"{'builtins' if hasattr(builtins, failure.type) else '__main__'}.{failure.type}"
    # No exception was raised: the job was cancelled, or its process died.
    return f"liteq.{failure.type if hasattr(_errors, failure.type) else 'JobFailed'}"
