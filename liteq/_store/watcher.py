"""One thread looks at the store for all who wait in this process for a job to end or change."""

import math
from collections.abc import Callable, Mapping
from time import monotonic
from typing import NamedTuple

from liteq._model.job import State
from liteq._model.reports import JobRow
from liteq._util.waiting import AsyncWait, RequestThread, Wait, end_all

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.1
_PAUSE_PER_AGE = 0.3  # Of the wait so far, so a result is seen at most 30% late.
_CHANGES_PAUSE = 0.05
_PAUSE_PER_LOOK = 5  # A look at very many jobs or children is made less often.


class Watch(NamedTuple):
    job: int
    since: float
    wait: Wait | AsyncWait


class Watcher(RequestThread[Watch]):
    """Owns the waits for jobs to end. It polls often for new ones, and less often as they age."""

    def __init__(self, unfinished: Callable[[list[int]], set[int]]) -> None:
        super().__init__("liteq-results")
        self._unfinished = unfinished

    def reset(self) -> None:
        super().reset()
        self._young: list[Watch] = []
        self._old: list[Watch] = []
        self._young_at = self._old_at = 0.0

    def serve(self, requests: list[Watch]) -> float | None:
        now = monotonic()
        if requests:
            self._young_at = min(self._young_at if self._young else math.inf, now + _SHORTEST_PAUSE)
        self._young += requests
        if now >= self._old_at:
            self._old, self._old_at = self._still_waiting(self._old), now + _LONGEST_PAUSE
        if self._young and now >= self._young_at:
            grown = now - _LONGEST_PAUSE / _PAUSE_PER_AGE
            self._old += [watch for watch in self._young if watch.since <= grown]
            self._young = self._still_waiting([w for w in self._young if w.since > grown])
            age = now - max((watch.since for watch in self._young), default=now)
            self._young_at = now + max(_SHORTEST_PAUSE, age * _PAUSE_PER_AGE)
        times = [self._young_at] * bool(self._young) + [self._old_at] * bool(self._old)
        return max(0.0, min(times) - monotonic()) if times else None

    def _still_waiting(self, watches: list[Watch]) -> list[Watch]:
        if not (watches := [watch for watch in watches if not watch.wait.abandoned]):
            return []
        try:
            unfinished = self._unfinished([watch.job for watch in watches])
        except Exception:
            unfinished = set()  # Each waiter then looks for itself, and gets the error.
        end_all([watch.wait for watch in watches if watch.job not in unfinished])
        return [watch for watch in watches if watch.job in unfinished]


class Change(NamedTuple):
    """A wait for a job to differ from what was seen of it."""

    job: int
    seen: object
    wait: Wait | AsyncWait


class Changes(RequestThread[Change]):
    """Owns the waits of `Job.watch`. `look` gives what can be seen of each job that exists."""

    def __init__(self, look: Callable[[list[int]], Mapping[int, object]]) -> None:
        super().__init__("liteq-changes")
        self._look = look

    def reset(self) -> None:
        super().reset()
        self._changes: list[Change] = []
        self._look_at = 0.0

    def serve(self, requests: list[Change]) -> float | None:
        self._changes += requests
        if (began := monotonic()) >= self._look_at:
            self._changes = self._still_waiting(self._changes)
            pause = (monotonic() - began) * _PAUSE_PER_LOOK
            self._look_at = monotonic() + max(_CHANGES_PAUSE, pause)
        return max(0.0, self._look_at - monotonic()) if self._changes else None

    def _still_waiting(self, changes: list[Change]) -> list[Change]:
        if not (changes := [change for change in changes if not change.wait.abandoned]):
            return []
        try:
            found = self._look(list({change.job for change in changes}))
        except Exception:
            found = {}  # Each waiter then looks for itself, and gets the error.
        end_all([change.wait for change in changes if found.get(change.job) != change.seen])
        return [change for change in changes if found.get(change.job) == change.seen]


def snapshot_of(state: State, row: JobRow) -> object:
    """The fields that `Job.watch` compares to notice a change."""
    run = (row.attempts, row.crashes, row.started_at, row.due_at, row.overdue)
    return (state, *run, row.progress, row.progress_message, row.children)
