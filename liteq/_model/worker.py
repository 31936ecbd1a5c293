"""Workers as the store knows them, and what they count."""

from msgspec import Struct


class WorkerRecord(Struct):
    """A worker as its peers see it."""

    id: str
    slot: int | None  # None once it has begun to stop.
    started_at: float
    heartbeat_at: float
    stale_after: float
    locked: bool  # It holds a lock that dies with it.


class PeerCheck(Struct):
    now: float
    workers: list[WorkerRecord]
    held: dict[tuple[int, int], bool]  # This worker's (id, token)s: is a cancel asked for?
    prunable: bool


# The upper bounds, in seconds, of the histogram of durations.
DURATION_BOUNDS = (0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0)

# Finer ones for percentiles, from 0.1 ms to over a year. Their positions are stored.
FINE_BOUNDS = tuple(1e-4 * 2 ** (step / 4) for step in range(156))
WAITED, RAN = "waited #", "ran #"  # A counter's name is one of these, and such a position.
TASK_HISTORY = 3600  # Seconds for which each task's counts by the minute are kept.


def middle_of(bucket: int) -> float:
    """Within 10% of every time in a fine bucket, but for the first and the last."""
    return float(FINE_BOUNDS[0] * 2 ** ((bucket - 0.5) / 4))


class Counter(Struct, order=True):
    """A counter of one task in one queue.

    `runs` counts attempts, which end as `done`, `failed`, `cancelled` or `released`.
    `waited` and `seconds` sum their waits and durations, and `within <bound>` counts those in one
    bucket of the histogram. There are also `crashed`, `dead`, `timeouts` and `skipped` (ticks).
    """

    queue: str
    task: str
    name: str
    value: float
