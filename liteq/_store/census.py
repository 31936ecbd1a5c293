"""Counting jobs for a page that asks again and again."""

import threading
from typing import NamedTuple

from liteq._model.reports import Counts
from liteq._store.database import Database
from liteq._store.sql import overview
from liteq._store.sql.overview import Part, QueueCount
from liteq._store.sql.tx import Tx

MANY = 20_000
_JOBS_PER_SECOND = 5000
_LONGEST_KEPT = 60.0


class _Kept(NamedTuple):
    at: float
    until: float
    counts: list[QueueCount]


class Census:
    """Owns the latest counts of the states that have very many jobs.

    To count is to read every job, since a running total would slow each enqueue and claim. So a
    large count is used again, for longer the larger it is. Small ones are always taken afresh.
    """

    def __init__(self) -> None:
        self._kept: dict[Part, _Kept] = {}
        self._lock = threading.Lock()  # Visitors who come together share one count.

    def forget(self) -> None:
        with self._lock:
            self._kept.clear()

    def take(self, database: Database) -> Counts:
        with self._lock:
            return database.scan(self._take)

    def _take(self, tx: Tx) -> Counts:
        self._kept = {part: k for part, k in self._kept.items() if k.at <= tx.now < k.until}
        earliest = min((kept.at for kept in self._kept.values()), default=None)
        counts = overview.counts(tx, self._count)
        counts.earliest = earliest
        return counts

    def _count(self, tx: Tx, part: Part) -> list[QueueCount]:
        if kept := self._kept.get(part):
            return _with_small_queues_afresh(tx, kept.counts) if part == "ready" else kept.counts
        counts = overview.count(tx, part)
        if (jobs := sum(count.jobs for count in counts)) > MANY:
            until = tx.now + min(jobs / _JOBS_PER_SECOND, _LONGEST_KEPT)
            self._kept[part] = _Kept(tx.now, until, counts)
        return counts


def _with_small_queues_afresh(tx: Tx, ready: list[QueueCount]) -> list[QueueCount]:
    """A backlog in one queue must not hide what happens in the others."""
    large = sorted(ready, key=lambda count: count.jobs, reverse=True)
    room = MANY
    while large and large[-1].jobs <= room:
        room -= large.pop().jobs
    if len(large) > overview.FEW_QUEUES:
        return ready
    return large + overview.ready(tx, [count.queue for count in large])
