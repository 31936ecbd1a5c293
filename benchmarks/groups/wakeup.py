from __future__ import annotations

import random
import threading
import time
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import TYPE_CHECKING

from benchmarks.application import PAYLOAD_SIZE
from benchmarks.contenders import Contender
from benchmarks.entrants import HUEY_POLLING, LITEQ, PGQUEUER
from benchmarks.model import Entrant, Figure, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench

WARM_UP = 10


def enqueue_to_start(bench: Bench, entrant: Entrant) -> Sample:
    jobs = WARM_UP + bench.scale.wakeups
    with bench.actors(entrant, 2) as (producer, worker):
        worker.ask(_receive, jobs)
        producer.call(_send, jobs)
        delays = worker.answer()
        verify("jobs run", len(delays), jobs)
        verify("unfinished jobs", producer.call("unfinished"), 0)
    return {"median": 1000 * median(delays[WARM_UP:])}


def _send(queue: Contender, jobs: int) -> None:
    def stamps() -> Iterator[str]:
        gaps = random.Random(0)
        for _ in range(jobs):
            # Uneven, so that arrivals do not fall into step with a poll.
            time.sleep(gaps.uniform(0.01, 0.02))
            yield str(time.monotonic()).ljust(PAYLOAD_SIZE)

    queue.enqueue_each(stamps())


def _receive(queue: Contender, jobs: int) -> list[float]:
    delays: list[float] = []
    complete = threading.Event()

    def record(stamp: str) -> None:
        # All processes of a machine share the monotonic clock.
        delays.append(time.monotonic() - float(stamp))
        if len(delays) >= jobs:
            complete.set()

    queue.on_job = record
    queue.start()
    complete.wait(30)
    queue.stop()
    return delays


wakeup = partial(Trial, enqueue_to_start)
MEDIAN = Figure("median", " ms")

GROUP = Group(
    "wakeup",
    "Enqueue to start",
    "From just before the enqueue to the job's first line, in an idle worker in another process. "
    "A sample is the median of {wakeups} jobs, sent 10 to 20 ms apart.",
    [
        Measure(
            "sqlite-wakeup",
            "SQLite, enqueue to start",
            MEDIAN,
            wakeup(LITEQ["sqlite"]),
            wakeup(HUEY_POLLING),
            target=0.2,
        ),
        Measure(
            "postgres-wakeup",
            "Postgres, enqueue to start",
            MEDIAN,
            wakeup(LITEQ["postgres"]),
            wakeup(PGQUEUER),
            target=1,
        ),
    ],
)
