"""The state of a whole store."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import asdict

from liteq._client.info import as_datetime
from liteq._errors import SchemaError
from liteq._model.job import State
from liteq._model.reports import Counts, WorkerRow
from liteq._store.sql.meta import MOVED_TO
from liteq._store.store import Store


@dataclass(frozen=True, kw_only=True)
class QueueInfo:
    name: str
    paused: bool
    waiting: int
    ready: int
    running: int
    dead: int
    oldest_ready_age: float | None  # In seconds.


@dataclass(frozen=True, kw_only=True)
class WorkerInfo:
    id: str
    slot: int | None  # None once it has begun to stop.
    host: str
    pid: int
    running: int
    concurrency: int
    queues: list[str] | None  # None is all queues.
    tasks: list[str]
    isolated: bool  # It runs only what is pinned to its slot.
    started_at: datetime
    heartbeat_at: datetime
    overdue: int = 0  # Slots held by threads that are past their timeout.

    @property
    def stuck(self) -> bool:
        """Do overdue jobs hold all of its slots?"""
        return self.overdue >= self.concurrency


@dataclass(frozen=True, kw_only=True)
class Status:
    store: str
    at: datetime  # On the store's clock.
    counts: dict[State, int]
    oldest_ready_age: float | None  # In seconds.
    queues: list[QueueInfo]
    workers: list[WorkerInfo]  # Only the live ones.


@dataclass(frozen=True, kw_only=True)
class DeadGroup:
    """The dead jobs of one task that share an error class. `newest` is the last to die."""

    error: str
    task: str
    count: int
    newest: int
    message: str
    died_at: datetime


def status(store: Store, counts: Counts | None = None) -> Status:
    counts = counts or store.reports.overview()
    queues = counts.queues
    ages = [queue.oldest_ready_age for queue in queues if queue.oldest_ready_age is not None]
    return Status(
        store=store.name,
        at=as_datetime(store.now()),
        # Summed, so that each job is counted once and the queues add up to the totals.
        counts={
            "waiting": sum(queue.waiting for queue in queues),
            "ready": sum(queue.ready for queue in queues),
            "running": sum(queue.running for queue in queues),
            "done": counts.done,
            "dead": sum(queue.dead for queue in queues),
            "cancelled": counts.cancelled,
        },
        oldest_ready_age=max(ages, default=None),
        queues=[QueueInfo(**asdict(queue)) for queue in queues],
        workers=live_workers(store),
    )


def live_workers(store: Store) -> list[WorkerInfo]:
    workers = map(_describe, store.workers.live())
    return sorted(workers, key=lambda worker: (worker.slot is None, worker.slot))


def dead_groups(store: Store, limit: int) -> list[DeadGroup]:
    return [
        DeadGroup(
            error=row.error,
            task=row.task,
            count=row.count,
            newest=row.newest,
            message=row.message,
            died_at=as_datetime(row.died_at),
        )
        for row in store.reports.dead_groups(limit)
    ]


def _describe(row: WorkerRow) -> WorkerInfo:
    record, profile = row.record, row.profile
    return WorkerInfo(
        id=record.id,
        slot=record.slot,
        host=profile.host,
        pid=profile.pid,
        running=row.running,
        concurrency=profile.concurrency,
        queues=profile.queues,
        tasks=profile.tasks,
        isolated=record.slot in profile.isolated_slots,
        started_at=as_datetime(record.started_at),
        heartbeat_at=as_datetime(record.heartbeat_at),
        overdue=row.overdue,
    )


def moved_warning(store: Store) -> str | None:
    """A file that `liteq move` has left can still be read, and looks like a stalled queue."""
    target = store.database.meta().get(MOVED_TO)
    return target and f"{store.name} is out of date: its jobs have moved to {target}."


def is_missing(error: Exception) -> bool:
    """Does it say that the store has yet to be made?"""
    signs = ("does not exist. Correct the DSN, or create it", "has no liteq tables")
    return isinstance(error, SchemaError) and any(sign in str(error) for sign in signs)
