from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from benchmarks import workload
from benchmarks.application import ELSEWHERE, PAYLOAD_SIZE, payload
from benchmarks.entrants import HUEY, LITEQ, PGQUEUER, TASKITO
from benchmarks.model import DATABASES, RATE, Entrant, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue


def one_by_one(
    bench: Bench,
    entrant: Entrant,
    worker_on: str | None = ELSEWHERE,
    size: int = PAYLOAD_SIZE,
    coroutines: int = 0,
) -> Sample:
    with bench.actors(entrant, 2 if worker_on else 1) as (producer, *workers):
        for worker in workers:
            worker.call(workload.start_counting, worker_on)
        if coroutines:
            count, took = producer.call(_aenqueue, bench.scale.seconds, coroutines)
        else:
            producer.call(workload.fill, 1)
            waits = producer.call(workload.produce, bench.scale.seconds, size)
            count, took = len(waits), sum(waits)
        ran = sum(worker.call(workload.stop_counting) for worker in workers)
        verify("jobs stored or run", producer.call("unfinished") + ran, count + 1)
    return {"rate": count / took}


def _aenqueue(queue: Queue, seconds: float, coroutines: int) -> tuple[int, float]:
    text = payload()

    async def produce(deadline: float) -> int:
        count = 0
        while not count or time.monotonic() < deadline:
            await queue.task.aenqueue(text)
            count += 1
        return count

    async def measure() -> tuple[int, float]:
        await queue.task.aenqueue(text)  # The first one starts threads.
        began = time.monotonic()
        counts = await asyncio.gather(*(produce(began + seconds) for _ in range(coroutines)))
        return sum(counts), time.monotonic() - began

    return asyncio.run(measure())


def enqueue(entrant: Entrant, **arguments: object) -> Trial:
    return Trial(one_by_one, entrant, arguments)


# The label names it in the rows where it is the baseline.
PLAIN = {database: enqueue(entrant.using("enqueue")) for database, entrant in LITEQ.items()}

GROUP = Group(
    "enqueue",
    "Enqueue",
    "Each call returns when its job is committed. A worker is alive in another process, and "
    "serves another queue. taskito has no worker.",
    [
        Measure(
            "sqlite-enqueue",
            "SQLite, one `enqueue`, 100 bytes",
            RATE,
            PLAIN["sqlite"],
            enqueue(HUEY),
            target=1.1,
            others=(enqueue(TASKITO, worker_on=None),),
        ),
        Measure(
            "sqlite-enqueue-10k",
            "SQLite, one `enqueue`, 10 KB",
            RATE,
            enqueue(LITEQ["sqlite"], size=10_000),
            enqueue(HUEY, size=10_000),
            target=0.7,
        ),
        Measure(
            "postgres-enqueue",
            "Postgres, one `enqueue`, 100 bytes",
            RATE,
            PLAIN["postgres"],
            enqueue(PGQUEUER),
            target=1.2,
        ),
        *(
            Measure(
                f"{database}-aenqueue-{coroutines}",
                f"{DATABASES[database]}, `aenqueue`, {how}",
                RATE,
                enqueue(entrant, coroutines=coroutines),
                PLAIN[database],
                target,
            )
            for database, entrant in LITEQ.items()
            for coroutines, how, target in [(1, "one at a time", 0.3), (100, "100 at once", 1.5)]
        ),
    ],
)
