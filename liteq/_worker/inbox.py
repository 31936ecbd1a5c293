"""Turning the rows of liteq_inbox into jobs. This runs on the store thread."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import NamedTuple

from liteq._client.core import Core
from liteq._client.inbox_rows import RowReader
from liteq._model.inbox import Arrival, InboxRow
from liteq._store.store import Store
from liteq._util.text import printable
from liteq._worker.counters import Counters
from liteq._worker.key_threads import KeyThreads

log = logging.getLogger("liteq.job")

_LOOK_EVERY = 0.9  # A row that no wakeup announces is a job within a second.
_PATIENCE = 1.0  # For so long, rows wait for the older ones of another task.
_CHECK_EVERY = 0.1
_AFTER_A_PEER = 0.05


class _Pending(NamedTuple):
    row: InboxRow
    task: str  # Its present name.
    answer: Future[Arrival]


class InboxReader:
    """Owns the rows that have been read, while key threads make their jobs.

    Every worker reads the oldest rows of the tasks that it knows, and holds no lock on them. The
    first to be ready replaces them by their jobs, in one transaction.
    """

    def __init__(
        self,
        core: Core,
        store: Store,
        worker_id: str,
        counters: Counters,
        on_dead: Callable[[Sequence[int]], None],
        wake: Callable[[], None],
    ) -> None:
        self._core = core
        self._store = store
        self._worker_id = worker_id
        self._counters = counters
        self._on_dead = on_dead
        self._wake = wake
        self._rows = RowReader(core)
        self._threads = KeyThreads()
        self._page: list[_Pending] = []
        self._slow: list[_Pending] = []  # Of earlier pages. Their tasks' later rows are not read.
        self._put_off: dict[str, float] = {}  # Tasks that cannot go on before a time.
        self._answered = False
        self._look_at = self._check_at = self._patient_until = self._not_before = 0.0

    @property
    def busy(self) -> bool:
        """May the inbox still have rows for this worker?"""
        return bool(self._page or self._slow or self._put_off) or not self._look_at

    def look_now(self) -> None:
        self._look_at = 0.0

    def stop(self) -> None:
        for pending in (*self._page, *self._slow):
            pending.answer.cancel()
        self._page, self._slow, self._not_before = [], [], math.inf

    def due_at(self) -> float:
        look_at = math.inf if self._page else max(self._look_at, self._not_before)
        if not (self._page or self._slow):
            return look_at
        return 0.0 if self._answered else min(look_at, self._check_at)

    def make_pass(self) -> bool:
        """Were any jobs made?"""
        now = monotonic()
        self._answered, self._check_at = False, now + _CHECK_EVERY
        self._threads.expire()
        if now >= self._patient_until or all(pending.answer.done() for pending in self._page):
            self._slow, self._page = self._slow + self._page, []
        made = self._accept(self._take_answered())
        if not self._page and now >= max(self._look_at, self._not_before):
            self._read()
        return made

    def _read(self) -> None:
        now, definitions = monotonic(), dict(self._core.definitions)
        self._put_off = {task: at for task, at in self._put_off.items() if at > now}
        left_out = {pending.task for pending in self._slow}.union(self._put_off)
        rows = self._store.inbox.page({n for n, d in definitions.items() if d.name not in left_out})
        self._look_at, self._patient_until = now + _LOOK_EVERY, now + _PATIENCE
        for row in rows:
            task = definitions[row.task].name
            answer = self._threads.submit(task, partial(self._rows.arrival, row))
            self._page.append(_Pending(row, task, answer))
        for last in {pending.task: pending for pending in self._page}.values():
            last.answer.add_done_callback(self._note_answer)

    def _note_answer(self, answer: object) -> None:
        self._answered = True
        self._wake()

    def _take_answered(self) -> list[Arrival]:
        """For each task, the jobs up to its first row that is not ready."""
        arrivals, waiting, dropped = [], list[_Pending](), set[str]()
        held: set[str] = set()
        for pending in self._slow:
            row, task, answer = pending
            if task in dropped or answer.cancelled():  # No thread could be had for it.
                answer.cancel()
                dropped.add(task)
                self._put_off[task] = monotonic() + _PATIENCE
            elif task in held or not answer.done():
                held.add(task)
                waiting.append(pending)
            elif error := answer.exception():
                arrivals.append(self._rows.refusal(row, error))
            else:
                arrivals.append(answer.result())
        if len(waiting) < len(self._slow):
            self.look_now()
        self._slow = waiting
        return arrivals

    def _accept(self, arrivals: list[Arrival]) -> bool:
        if not arrivals:
            return False
        tasks = dict.fromkeys(arrival.job.task for arrival in arrivals)
        try:
            accepted = self._store.inbox.accept(arrivals, self._worker_id)
        except BaseException:
            self._forget(tasks)
            raise
        if accepted is None and len(tasks) > 1:
            return sum(self._accept([a for a in arrivals if a.job.task == t]) for t in tasks) > 0
        if accepted is None:
            self._put_off |= dict.fromkeys(tasks, monotonic() + _PATIENCE)
        if accepted is None or not accepted.rows:
            self._forget(tasks)
            self._not_before = monotonic() + _AFTER_A_PEER
            return False
        for job_id, dead in accepted.dead.items():
            report(job_id, dead)
            self._counters.add(dead.job.queue, dead.job.task, "dead")
        self._on_dead(list(accepted.dead))
        return True

    def _forget(self, tasks: Collection[str]) -> None:
        """Drop these tasks' pending rows, which must not overtake the ones that were not stored."""
        for pending in self._slow:
            if pending.task in tasks:
                pending.answer.cancel()
        self._slow = [pending for pending in self._slow if pending.task not in tasks]


def report(job_id: int, dead: Arrival) -> None:
    facts = {"task": dead.job.task, "job_id": job_id, "attempt": 0, "duration": 0.0}
    said = printable(str(dead.failure))
    log.error("Job %d (%s) is dead: %s", job_id, dead.job.task, said, extra=facts)
