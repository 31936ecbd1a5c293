"""Steps that run inside an actor. Every contender is timed by these, at the same points."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from benchmarks.application import PAYLOAD_SIZE, payload
from benchmarks.model import TrialFailed

if TYPE_CHECKING:
    from benchmarks.contenders import Contender

PATIENCE = 30


class Progress(NamedTuple):
    first_start: float  # All processes of a machine share the monotonic clock.
    begun: int


class Counter:
    """A job's body, which notes when it began."""

    def __init__(self, goal: int = 0) -> None:
        self.starts: list[float] = []
        self._goal = goal
        self._begun = threading.Event()
        self._reached = threading.Event()

    def __call__(self, payload: str) -> None:
        if not self.starts:
            self._begun.set()
        self.starts.append(time.monotonic())
        if len(self.starts) == self._goal:
            self._reached.set()

    def wait(self, seconds: float) -> Progress:
        """Wait for the goal, or until `seconds` after the first job."""
        if not self._begun.wait(PATIENCE):
            raise TrialFailed(f"No job began in {PATIENCE} s.")
        self._reached.wait(seconds)
        return Progress(self.starts[0], len(self.starts))


def committed_rate(witness: Contender, stored: int, progress: Progress) -> float:
    """Wait until the jobs that began are done, as seen from outside the worker."""
    deadline = time.monotonic() + PATIENCE
    while (now := time.monotonic()) < deadline:
        if (done := stored - witness.unfinished()) >= progress.begun:
            return done / (now - progress.first_start)
        time.sleep(0.002)
    raise TrialFailed(f"{progress.begun:,} jobs began, but only {done:,} outcomes were committed.")


def fill(queue: Contender, jobs: int) -> float:
    """Enqueue the application's jobs in bulk, and return the seconds that it took."""
    calls = queue.application.calls(jobs)
    began = time.monotonic()
    queue.enqueue_many(calls)
    return time.monotonic() - began


def produce(queue: Contender, seconds: float, size: int = PAYLOAD_SIZE) -> list[float]:
    """Enqueue with one commit each, flat out. Returns the seconds that each took."""
    text = payload(size)
    moments: list[float] = []

    def payloads() -> Iterator[str]:
        moments.append(time.monotonic())
        deadline = moments[0] + seconds
        while moments[-1] < deadline:
            yield text
            moments.append(time.monotonic())

    queue.enqueue_each(payloads())
    return [after - before for before, after in itertools.pairwise(moments)]


def start_counting(queue: Contender, name: str) -> None:
    queue.on_job = Counter()
    queue.start(name)


def stop_counting(queue: Contender) -> int:
    queue.stop()
    assert isinstance(queue.on_job, Counter)
    return len(queue.on_job.starts)
