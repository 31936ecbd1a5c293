"""What a worker has done since it last told the store."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from liteq._model.job import Claim, Outcome
from liteq._model.worker import DURATION_BOUNDS, FINE_BOUNDS, RAN, WAITED, Counter

_BUCKETS = [*(f"within {bound:g}" for bound in DURATION_BOUNDS), "within inf"]
_COUNTED_AS = {
    "retry": ("failed",),
    "dead": ("failed",),
    "crashed": ("crashed", "failed"),
    "snoozed": ("released",),
    "waiting": ("released",),
}


class Counters:
    """Owns the counts and timings by queue and task, until a heartbeat stores them."""

    def __init__(self, renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        self._counts: defaultdict[tuple[str, str], defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        # Waits and durations, to be sorted into buckets later, many at once.
        self._runs: defaultdict[tuple[str, str, str], tuple[list[float], list[float]]]
        self._runs = defaultdict(lambda: ([], []))

    def __len__(self) -> int:
        """How many sets of counters have changed. Each is about a dozen rows in the store."""
        return len(self._counts) + len(self._runs)

    def add(self, queue: str, task: str, name: str, amount: float = 1) -> None:
        self._counts[queue, task][name] += amount

    def add_run(self, claim: Claim, outcome: Outcome) -> None:
        waits, durations = self._runs[claim.queue, claim.task, outcome.verdict]
        waits.append(claim.waited)
        durations.append(outcome.duration)

    def add_untimed(self, queue: str, task: str, verdict: str) -> None:
        """An attempt that was lost with its worker, or failed before its function began."""
        for name in ("runs", *_COUNTED_AS.get(verdict, (verdict,))):
            self.add(queue, task, name)

    def _spread_runs(self) -> None:
        for (queue, task, verdict), (waits, durations) in self._runs.items():
            counts = self._counts[queue, task]
            for name in ("runs", *_COUNTED_AS.get(verdict, (verdict,))):
                counts[name] += len(waits)
            counts["waited"] += sum(waits)
            counts["seconds"] += sum(durations)
            waits.sort()
            durations.sort()
            for bucket, runs in _histogram(durations, DURATION_BOUNDS):
                counts[_BUCKETS[bucket]] += runs
            for name, times in ((WAITED, waits), (RAN, durations)):
                for bucket, runs in _histogram(times, FINE_BOUNDS):
                    counts[f"{name}{bucket}"] += runs
        self._runs.clear()

    def rows(self) -> list[Counter]:
        self._spread_runs()
        return [
            Counter(queue, self._renamed.get(task, task), name, value)
            for (queue, task), counts in self._counts.items()
            for name, value in counts.items()
        ]

    def clear(self) -> None:
        self._counts.clear()


def _histogram(times: Sequence[float], bounds: Sequence[float]) -> Iterator[tuple[int, int]]:
    """Each bucket that has any of these times, which ascend, and how many it has."""
    start = 0
    while start < len(times):
        bucket = bisect_left(bounds, times[start])
        end = bisect_right(times, bounds[bucket], start + 1) if bucket < len(bounds) else len(times)
        yield bucket, end - start
        start = end
