from __future__ import annotations

import time
from typing import TYPE_CHECKING

from benchmarks import workload
from benchmarks.application import Application
from benchmarks.entrants import LITEQ
from benchmarks.groups.drain import drain
from benchmarks.model import COST, DATABASES, RATE, Entrant, Figure, Group, Measure, Sample, Trial

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue

SLOTS = 30
JOB_SECONDS = 0.1
BUSY = Figure("busy", "%", more_is_better=True)


def one_busy_key(bench: Bench, entrant: Entrant) -> Sample:
    seconds = 2 * bench.scale.seconds
    with bench.actors(entrant, 1) as [worker]:
        worker.call(workload.fill, round(2 * SLOTS * (1 + seconds / JOB_SECONDS)))
        bench.analyze(worker)
        return {"busy": 100 * worker.call(_share_of_slots_at_work, seconds)}


def _share_of_slots_at_work(queue: Queue, seconds: float) -> float:
    counter = workload.Counter()
    spans: list[tuple[float, float]] = []

    def job(payload: str) -> None:
        counter(payload)
        began = time.monotonic()
        # Unequal, so that slots come free one at a time.
        time.sleep(JOB_SECONDS * (0.5 + len(counter.starts) % 11 / 10))
        spans.append((began, time.monotonic()))

    queue.on_job = job
    queue.start()
    end = counter.wait(seconds).first_start + seconds
    queue.stop()
    return sum(min(ended, end) - began for began, ended in spans if began < end) / SLOTS / seconds


def _measures(database: str, title: str, liteq: Entrant) -> list[Measure]:
    def keys(count: int) -> Trial:
        application = Application(key_count=count)
        # To the end, since the first second would be the first turn of a few of the keys.
        return drain(liteq.using(f"{count:,} keys", fair=True, application=application), longer=30)

    return [
        Measure(
            f"{database}-fair-slots",
            f"{title}, slots at work with one busy key",
            BUSY,
            Trial(one_busy_key, liteq.using(fair=True, concurrency=SLOTS)),
            target=90,
            others=(Trial(one_busy_key, liteq.using("plain", concurrency=SLOTS)),),
        ),
        Measure(
            f"{database}-fair-keys",
            f"{title}, time a job with 10,000 busy keys",
            COST,
            keys(10_000),
            keys(10),
            target=2,
        ),
        Measure(
            f"{database}-batched",
            f"{title}, drain of batched items",
            RATE,
            drain(liteq.using(body="batch")),
            drain(liteq.using("plain")),
            target=1,
        ),
    ]


GROUP = Group(
    "flow_control",
    "Fair turns and batches",
    f"With `fair=` and one key, {SLOTS} threads run jobs that sleep for about {JOB_SECONDS:g} s. "
    "The other rows are sync drains of no-ops. A batched call takes 100 items.",
    [
        measure
        for database, title in DATABASES.items()
        for measure in _measures(database, title, LITEQ[database])
    ],
)
