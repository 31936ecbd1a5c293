"""Claiming ahead, so that many quick jobs share one commit."""

import math
from collections.abc import Iterable
from time import monotonic

from liteq._worker.attempt import Attempt

_WORK_AHEAD = 0.01  # How many seconds of work to claim ahead.
_QUICK = 0.005  # The longest that a quick task's attempts take, on average.
# Seconds. Claims are kept this short, because a job enqueued during one waits for the next.
_LONGEST_CLAIM = 0.02
_SMALL_CLAIM = 100  # Jobs. A smaller claim's time is mostly latency, so it is not measured.
_JUST_SEEN = 1.0
_ROUND_PER_TASK = 0.005  # The more tasks there are, the longer each takes to come round again.


class Prefetch:
    """Owns which tasks this worker has just seen to be quick, and how many jobs to claim ahead.

    `task in prefetch` says whether that task's jobs may be claimed ahead.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._cost = 0.0  # A running average of a large claim's seconds for each job.
        self._durations: dict[str, float] = {}  # A running average for each task.
        self._seen_at: dict[str, float] = {}
        self._seen_since = 0.0

    def __contains__(self, task: object) -> bool:
        assert isinstance(task, str)
        is_recent = self._seen_at.get(task, -math.inf) > self._seen_since
        return is_recent and self._durations[task] <= _QUICK

    def count(self, ended: Iterable[tuple[Attempt, float]]) -> int:
        """How many to claim ahead, given the attempts that have ended since the last claim."""
        if not self._most:
            return 0
        durations, seen_at = self._durations, self._seen_at
        now = monotonic()
        self._seen_since = now - max(_JUST_SEEN, _ROUND_PER_TASK * len(seen_at))
        starts = []
        for attempt, duration in ended:
            task, definition = attempt.claim.task, attempt.definition
            # Under a rate, a job must start when it is claimed.
            rule = attempt.extras.rule
            if not (definition.in_child_process or definition.batching or (rule and rule.has_rate)):
                durations[task] = (3 * durations.get(task, duration) + duration) / 4
                seen_at[task] = now
                if duration <= _QUICK:
                    starts.append(attempt.began)
        # As many as would start in `_WORK_AHEAD` at this pace, up to twice as many as just ended.
        growth = min(2.0, _WORK_AHEAD / max(max(starts) - min(starts), 1e-6)) if starts else 0
        in_time = max(_SMALL_CLAIM, _LONGEST_CLAIM / self._cost) if self._cost else math.inf
        return int(min(self._most, len(starts) * growth, in_time))

    def note_claim(self, jobs: int, seconds: float) -> None:
        if jobs >= _SMALL_CLAIM:
            cost = seconds / jobs
            self._cost = (3 * (self._cost or cost) + cost) / 4

    def distrust(self, attempts: Iterable[Attempt]) -> None:
        """Stop counting their tasks as quick: they kept prefetched jobs from starting in time."""
        for attempt in attempts:
            self._seen_at.pop(attempt.claim.task, None)
            self._durations.pop(attempt.claim.task, None)
