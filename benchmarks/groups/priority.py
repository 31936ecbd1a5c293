from __future__ import annotations

import random
import time
from statistics import quantiles
from typing import TYPE_CHECKING

from benchmarks import workload
from benchmarks.application import ELSEWHERE, Application
from benchmarks.entrants import LITEQ
from benchmarks.model import DATABASES, Entrant, Figure, Group, Measure, Sample, Trial

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue

URGENT = "urgent"
FEWEST = 10


def beside_a_backlog(bench: Bench, entrant: Entrant, queues: int) -> Sample:
    application = Application(queue_count=max(1, queues // bench.scale.shrink))
    with bench.actors(entrant.using(application=application), 2) as (producer, worker):
        producer.call(workload.fill, 2 * bench.scale.jobs)
        bench.analyze(producer)
        worker.call(_start, bench.scale.jobs // 10)
        waits = producer.call(_send, bench.scale.seconds)
    return {"wait": 1000 * quantiles(waits, n=10, method="inclusive")[-1]}


def _start(queue: Queue, warm_up: int) -> None:
    queue.app.task(name=URGENT)(lambda: time.monotonic())
    queue.drain(warm_up, workload.PATIENCE)


def _send(queue: Queue, seconds: float) -> list[float]:
    task = queue.app.ref(URGENT).using(queue=ELSEWHERE, priority=1)
    gaps, sent, end = random.Random(0), [], time.monotonic() + seconds
    while len(sent) < FEWEST or time.monotonic() < end:
        sent.append((task.enqueue(), time.monotonic()))
        time.sleep(gaps.uniform(0.01, 0.02))
    return [job.result(workload.PATIENCE) - at for job, at in sent]


GROUP = Group(
    "priority",
    "A higher priority",
    "A worker drains a backlog, claiming ahead, while another process sends a job of a higher "
    "priority to another queue every 10 to 20 ms, for {seconds:g} s. A sample is the 90th "
    "percentile of their waits, from the commit to the job's first line.",
    [
        Measure(
            f"{database}-priority-{queues}",
            f"{DATABASES[database]}, a backlog in {title}",
            Figure("wait", " ms"),
            Trial(beside_a_backlog, entrant, {"queues": queues}),
            target=50,
        )
        for database, entrant in LITEQ.items()
        for queues, title in [(1, "one queue"), (1000, "1,000 queues")]
    ],
)
