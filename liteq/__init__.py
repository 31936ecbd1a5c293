"""A background-job queue and scheduler that lives inside your Python app."""

from typing import TYPE_CHECKING

from liteq._client.app import App
from liteq._client.current_job import CurrentJob, current_job
from liteq._client.enqueue import OutgoingJob, Prepared
from liteq._client.info import JobInfo
from liteq._client.job import Job
from liteq._client.limit import Limit
from liteq._client.retry import exponential
from liteq._client.task import Task
from liteq._errors import (
    Abort,
    ArgumentError,
    ConfigError,
    JobCancelled,
    JobFailed,
    JobNotFound,
    JobTimeout,
    LiteqError,
    ResultTimeout,
    ResultUnavailable,
    SchemaError,
    SignalTimeout,
    Snooze,
    StoreError,
    StoreUnavailable,
)
from liteq._model.stored import Failure
from liteq._schedules.cron import Cron

__all__ = [
    "Abort",
    "App",
    "ArgumentError",
    "ConfigError",
    "Cron",
    "CurrentJob",
    "Failure",
    "Job",
    "JobCancelled",
    "JobFailed",
    "JobInfo",
    "JobNotFound",
    "JobTimeout",
    "Limit",
    "LiteqError",
    "OutgoingJob",
    "Prepared",
    "ResultTimeout",
    "ResultUnavailable",
    "SchemaError",
    "SignalTimeout",
    "Snooze",
    "StoreError",
    "StoreUnavailable",
    "Task",
    "Worker",
    "current_job",
    "exponential",
]

if TYPE_CHECKING:
    from liteq._worker.worker import Worker
else:

    def __getattr__(name):
        # A process that only enqueues need not import asyncio and anyio.
        if name != "Worker":
            raise AttributeError(f"module 'liteq' has no attribute {name!r}")
        from liteq._worker.worker import Worker

        return Worker

    def __dir__():
        return {*globals(), *__all__} - {"TYPE_CHECKING"}
