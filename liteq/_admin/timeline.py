"""What has happened to a job, in order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from liteq._admin.words import moment
from liteq._client.info import JobInfo, as_datetime
from liteq._codec import preview_value
from liteq._model.stored import Failure
from liteq._store.store import Store


@dataclass(frozen=True)
class Event:
    at: datetime
    kind: Literal[
        "enqueued", "started", "step", "waiting", "woke", "signal", "timeout", "gathered", "failed",
        "cancelled", "done", "dead",
    ]  # fmt: skip
    name: str | None = None  # A step's or a wait's name, or which attempt it was.
    detail: str | None = None  # A step's result, a signal's value, or an error.


def timeline(store: Store, job: JobInfo) -> list[Event]:
    """Only the latest attempt's start is stored. Events at one moment keep their natural order."""
    return sorted(_events(store, job), key=lambda event: event.at)


def _events(store: Store, job: JobInfo) -> Iterator[Event]:
    yield Event(job.enqueued_at, "enqueued")
    # One transaction can store an attempt's failure and start the next attempt.
    yield from _failures(error for error in job.errors if error.attempt < job.attempts)
    if job.started_at:
        yield Event(job.started_at, "started", _attempt(job.attempts))
    for at, name, result in store.reports.timed_steps(job.id):
        yield Event(as_datetime(at), "step", name, preview_value(result))
    yield from _waits(store, job.id)
    yield from _failures(error for error in job.errors if error.attempt >= job.attempts)
    if job.finished_at and (job.state == "done" or job.state == "dead"):
        yield Event(job.finished_at, job.state)


def _waits(store: Store, job_id: int) -> Iterator[Event]:
    for wait in store.waits.history(job_id)[1]:
        until = wait.until and f"until {moment(as_datetime(wait.until))}"
        if wait.ended_at != wait.began_at:
            what = f"in {wait.kind}({wait.name!r})"
            yield Event(as_datetime(wait.began_at), "waiting", what, until or None)
        if wait.ended_at is None:
            continue
        at = as_datetime(wait.ended_at)
        if wait.timed_out:
            yield Event(at, "timeout", wait.name)
        elif wait.kind == "receive":
            yield Event(at, "signal", wait.name, preview_value(wait.result))
        else:
            yield Event(at, "woke" if wait.kind == "sleep" else "gathered", wait.name)
    for signal in store.waits.pending_signals(job_id):
        name = f"{signal.name} (not taken)"
        yield Event(as_datetime(signal.sent_at), "signal", name, preview_value(signal.body))


def _failures(failures: Iterable[Failure]) -> Iterator[Event]:
    for failure in failures:
        if failure.at and failure.type == "JobCancelled" and not failure.traceback:
            yield Event(failure.at, "cancelled", None, failure.message)
        elif failure.at:
            yield Event(failure.at, "failed", _attempt(failure.attempt), str(failure))


def _attempt(number: int) -> str | None:
    return f"attempt {number}" if number else None
