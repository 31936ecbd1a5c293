from __future__ import annotations

import math
import time
from statistics import median
from typing import TYPE_CHECKING

from benchmarks.application import QUEUE
from benchmarks.entrants import LITEQ
from benchmarks.model import (
    DATABASES,
    MEMORY,
    Entrant,
    Figure,
    Group,
    Measure,
    Sample,
    Trial,
    verify,
)
from benchmarks.workload import PATIENCE

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue

ZONES = ("UTC", "Asia/Tokyo", "Europe/Berlin", "America/New_York")
TICK = "tick "

# In an actor: each job's payload, and when it began.
_starts: list[tuple[str, float]] = []


def at_rest(bench: Bench, entrant: Entrant) -> Sample:
    """The memory is what the worker has more than one on an empty store."""
    seconds, full = bench.scale.idle_seconds, bench.kept_store(entrant, _store_many)
    with bench.actor(entrant, full) as worker, bench.actors(entrant, 1) as [bare]:
        for each in (worker, bare):
            each.call(_start)
        time.sleep(seconds / 5)
        for each in (worker, bare):
            each.ask(_cpu_share, seconds)
        share, memory = worker.answer_and_peak_memory()
        _, bare_memory = bare.answer_and_peak_memory()
        worker.call("stop")
    return {"cpu": 100 * share, "memory": max(0.0, memory - bare_memory)}


def all_due_at_once(bench: Bench, entrant: Entrant) -> Sample:
    count = bench.scale.schedules
    with bench.actors(entrant, 3) as [producer, *workers]:
        producer.call(_store, count)
        bench.analyze(producer)
        for worker in workers:
            worker.call(_start)
        cpu = -sum(worker.call(_cpu_time) for worker in workers)
        due = producer.call(_make_due_and_send_others)
        cpu += sum(worker.call(_cpu_time) for worker in workers)
        starts = [start for worker in workers for start in worker.call(_stop)]
    ticks = [(payload, at) for payload, at in starts if payload.startswith(TICK)]
    verify("ticks", len(ticks), count)
    verify("schedules that ticked", len(dict(ticks)), count)
    waits = [at - float(payload) for payload, at in starts if not payload.startswith(TICK)]
    return {
        "last": max(at for _, at in ticks) - due,
        "cost": 1e6 * cpu / count,
        "median": 1000 * median(waits),
        "worst": 1000 * max(waits),
    }


def _store_many(queue: Queue, backlog: int) -> None:
    _store(queue, backlog // 10)


def _store(queue: Queue, count: int) -> None:
    """As `App.schedule` does, but a thousand to a commit. None is due for months."""
    from liteq import Cron
    from liteq._client.stored_schedules import build
    from liteq._store.sql.stored_schedules import put

    core, month = queue.app._core, (time.gmtime().tm_mon + 5) % 12 + 1
    timings = [Cron(f"{m} 8 1 {month} *", zone) for m in range(60) for zone in ZONES]
    for start in range(0, count, 1000):
        schedules = [
            build(core, f"s{n}", queue.task.prepare(f"{TICK}{n}"), timings[n % len(timings)], {})
            for n in range(start, min(count, start + 1000))
        ]
        core.store.database.write(lambda tx, some: [put(tx, each) for each in some], schedules)


def _make_due_and_send_others(queue: Queue) -> float:
    """Enqueue a job every 20 ms until the ticks have run. Returns when those were due."""
    from liteq._model.stored import Wakeup

    store = queue.app._core.store
    now = store.now()
    due_at = math.ceil(now) + 1.0
    due = time.monotonic() + due_at - now
    store.database.write(lambda tx: tx.run("UPDATE liteq_schedules SET next_at = ?", due_at))
    store.database.wake(Wakeup.SCHEDULES)
    time.sleep(max(0.0, due - time.monotonic()))
    while True:
        last = queue.task.enqueue(str(time.monotonic()))
        if store.schedules.stored_due_in() > 0 or time.monotonic() > due + 4 * PATIENCE:
            break
        time.sleep(0.02)
    last.result(PATIENCE)
    while queue.unfinished() and time.monotonic() < due + 5 * PATIENCE:
        time.sleep(0.05)
    return due


def _start(queue: Queue) -> None:
    queue.on_job = lambda payload: _starts.append((payload, time.monotonic()))
    queue.start(QUEUE)


def _stop(queue: Queue) -> list[tuple[str, float]]:
    queue.stop()
    return _starts


def _cpu_time(queue: Queue) -> float:
    return time.process_time()


def _cpu_share(queue: Queue, seconds: float) -> float:
    used = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - used) / seconds


ROWS = [
    ("idle-cpu", "idle worker, CPU", Figure("cpu", "%"), at_rest, 1),
    ("idle-memory", "idle worker, added memory", MEMORY, at_rest, 20),
    ("last", "all due, until the last has started", Figure("last", " s"), all_due_at_once, None),
    ("cost", "all due, workers' CPU for each", Figure("cost", " µs"), all_due_at_once, None),
    (
        "median",
        "all due, another job's median wait",
        Figure("median", " ms"),
        all_due_at_once,
        None,
    ),
    ("worst", "all due, another job's worst wait", Figure("worst", " ms"), all_due_at_once, None),
]

GROUP = Group(
    "stored-schedules",
    "Schedules made at run time",
    "A worker idles for {idle_seconds:g} s beside 100,000 stored schedules (in a full run). CPU is "
    "a share of one core. Then {schedules:,} fall due in one second under two workers, and each "
    "is checked to run once, while other jobs come every 20 ms to the same queue and priority.",
    [
        Measure(
            f"{database}-stored-{name}",
            f"{label}, {title}",
            figure,
            Trial(procedure, LITEQ[database]),
            target=target,
        )
        for database, label in DATABASES.items()
        for name, title, figure, procedure, target in ROWS
    ],
    by_default=False,
    measures_memory=True,
)
