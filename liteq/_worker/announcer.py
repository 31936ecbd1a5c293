"""Seeing that `on_dead` hears of each death, also if a worker is killed or an answer is lost.

A death is stored with the name of the worker that is to announce it, which is cleared when the
hooks have ended. Everything here runs on the store thread.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from time import monotonic

from liteq._client.core import Core
from liteq._store.store import Store
from liteq._worker.on_dead import OnDead

log = logging.getLogger("liteq.worker")

_LOOK_EVERY = 5.0
_WAIT_FOR_ROOM = 0.01
_WAIT_FOR_A_LOCK = 1.0
_MOST_HANDOVERS = 5  # With no cap, a hook that kills its process would kill every worker in turn.


class Announcer:
    """Owns the deaths that this worker is announcing, until the store knows that it has."""

    def __init__(self, core: Core, store: Store, calls: OnDead) -> None:
        self._hooks = core.hooks
        self._store = store
        self._calls = calls
        self._begun: Counter[int] = Counter()  # A job that is retried can die again meanwhile.
        self._told: set[int] = set()  # Every hook has ended, and the store has yet to record it.
        self._found: set[int] = set()  # Deaths read from the store before `add` was given them.
        self._look_at = self._settle_at = math.inf
        self._taking_over = False

    @property
    def busy(self) -> bool:
        """May the store hold a death that nobody is announcing?"""
        return self._taking_over or self._look_at == 0.0

    def add(self, job_ids: Sequence[int]) -> None:
        self._begin([job_id for job_id in job_ids if job_id not in self._found])
        if self._found.intersection(job_ids):
            self._found.difference_update(job_ids)
            self.look_soon()  # In case this is another death of the same job.

    def look_soon(self) -> None:
        if self._hooks.on_dead:
            self._look_at = 0.0

    def due_at(self) -> float:
        return 0.0 if self._calls.ended else min(self._look_at, self._settle_at)

    def make_pass(self, worker_id: str, *, stopping: bool) -> None:
        self.settle(worker_id)
        if monotonic() < self._look_at:
            return
        if self._taking_over and not self._calls.has_room:
            self._look_at = monotonic() + _WAIT_FOR_ROOM
            return
        own, left = self._store.workers.unannounced(worker_id)
        missed = sorted(set(own) - self._begun.keys() - self._told)
        self._found.update(missed)
        self._begin(missed)
        self._taking_over = left is not None and not stopping
        if left is not None and not stopping:
            self._take_over(left, worker_id)
        self._look_at = monotonic() + (_WAIT_FOR_ROOM if self._taking_over else _LOOK_EVERY)

    def settle(self, worker_id: str) -> None:
        """Tell the store whose hooks have ended. The next look finds the others again."""
        while self._calls.ended:
            job_id, told_all = self._calls.ended.popleft()
            self._begun[job_id] -= 1
            if not self._begun[job_id]:
                del self._begun[job_id]
                if told_all:
                    self._told.add(job_id)
        self._settle_at = monotonic() + _WAIT_FOR_A_LOCK
        if not self._told or self._store.workers.announced(sorted(self._told), worker_id):
            self._told.clear()
            self._settle_at = math.inf

    def _take_over(self, job_id: int, worker_id: str) -> None:
        """One at a time, so that a call that kills its worker counts against no other job."""
        handovers = self._store.workers.take_over_announcement(job_id, worker_id)
        if handovers is None:
            self._taking_over = self._store.workers.unannounced(worker_id)[1] != job_id
        elif handovers <= _MOST_HANDOVERS:
            self._begin([job_id])
        else:
            what = "on_dead is given up for job %d: %d workers ended before their call did"
            log.error(what, job_id, handovers)
            self._told.add(job_id)
            self.settle(worker_id)

    def _begin(self, job_ids: Sequence[int]) -> None:
        if job_ids and self._hooks.on_dead:
            self._begun.update(job_ids)
            self._told.difference_update(job_ids)
            self._calls.add(job_ids)
