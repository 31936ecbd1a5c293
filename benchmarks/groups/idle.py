from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING

from benchmarks.application import QUEUE
from benchmarks.contenders import Contender
from benchmarks.entrants import HUEY, HUEY_ALONE, LITEQ
from benchmarks.model import MEMORY, Entrant, Figure, Group, Measure, Sample, Trial
from benchmarks.workload import start_counting

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue


def at_rest(bench: Bench, entrant: Entrant, with_schedules: bool = False) -> Sample:
    with bench.actors(entrant, 1) as [worker]:
        if with_schedules:
            worker.call(_declare_schedules, bench.scale.schedules)
        worker.call(start_counting, QUEUE)
        if with_schedules:
            worker.call(_await_schedules, bench.scale.schedules)
        time.sleep(bench.scale.idle_seconds / 5)
        worker.ask(cpu_share, bench.scale.idle_seconds)
        share, memory = worker.answer_and_peak_memory()
    return {"cpu": 100 * share, "memory": memory}


def _declare_schedules(queue: Queue, count: int) -> None:
    for number in range(count):

        @queue.app.every(3600, name=f"schedule-{number}")
        def tick() -> None:
            pass


def _await_schedules(queue: Queue, count: int) -> None:
    """Storing new schedules is work that a worker does once, at its first start."""
    while sum(schedule.live for schedule in queue.app.admin.schedules()) < count:
        time.sleep(0.5)


def cpu_share(queue: Contender, seconds: float) -> float:
    used = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - used) / seconds


idle = partial(Trial, at_rest)
SQLITE = LITEQ["sqlite"]
CPU = Figure("cpu", "%")

GROUP = Group(
    "idle",
    "Idle worker",
    "On SQLite, with default polling, over {idle_seconds:g} s. CPU is a share of one core, and "
    "memory is resident size. The schedules are {schedules:,} hourly ones.",
    [
        Measure("idle-cpu", "Idle worker, CPU", CPU, idle(SQLITE), idle(HUEY), target=1),
        Measure(
            "idle-memory",
            "Idle worker, memory",
            MEMORY,
            idle(SQLITE),
            idle(HUEY),
            target=1,
            others=(idle(HUEY_ALONE),),
        ),
        Measure(
            "idle-schedules",
            "Idle schedules, CPU",
            CPU,
            idle(SQLITE, {"with_schedules": True}),
            target=1,
        ),
    ],
    together=True,
    by_default=False,
    measures_memory=True,
)
