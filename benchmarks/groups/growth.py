from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from statistics import median
from typing import TYPE_CHECKING

from benchmarks import workload
from benchmarks.application import ELSEWHERE, Application, payload, with_keys
from benchmarks.entrants import LITEQ
from benchmarks.groups.drain import fill_and_drain
from benchmarks.model import COST, DATABASES, Entrant, Figure, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue


def queues(bench: Bench, entrant: Entrant, count: int) -> Sample:
    return _drain(bench, entrant, Application(queue_count=count))


def more_queues(bench: Bench, entrant: Entrant, count: int) -> Sample:
    """With enough jobs for each queue to have several."""
    return fill_and_drain(bench, entrant.using(application=Application(queue_count=count)))


def tasks(bench: Bench, entrant: Entrant, count: int) -> Sample:
    return _drain(bench, entrant, Application(task_count=count))


def more_tasks(bench: Bench, entrant: Entrant, count: int) -> Sample:
    """Timed once the worker has met every task, which it pays for only once."""
    jobs = 2 * bench.scale.jobs
    with bench.actors(entrant.using(application=Application(task_count=count)), 1) as [actor]:
        actor.call(workload.fill, jobs)
        bench.analyze(actor)
        return {"cost": 1e6 * actor.call(_cost_of_the_second_half, jobs)}


def keys(bench: Bench, entrant: Entrant, count: int) -> Sample:
    return _drain(bench, entrant, with_keys(count))


def urgent(bench: Bench, entrant: Entrant, count: int) -> Sample:
    with bench.actors(entrant.using(application=with_keys(count)), 1) as [actor]:
        actor.call(workload.fill, count)
        return {"wait": 1000 * actor.call(_urgent_wait)}


def parents(bench: Bench, entrant: Entrant, count: int) -> Sample:
    with bench.actors(entrant, 1) as [actor]:
        return {"cost": 1e6 * actor.call(_fan_in, count) / count}


def waiters(bench: Bench, entrant: Entrant, count: int) -> Sample:
    with bench.actors(entrant, 1) as [actor]:
        return dict(actor.call(_beside_waiters, count, bench.scale.seconds))


def _drain(bench: Bench, entrant: Entrant, application: Application) -> Sample:
    return fill_and_drain(bench, entrant.using(application=application), share=1 / 3)


def _cost_of_the_second_half(queue: Queue, jobs: int) -> float:
    queue.on_job = counter = workload.Counter()
    queue.worker().run(burst=True)
    verify("unfinished jobs", queue.unfinished(), 0)
    return (counter.starts[-1] - counter.starts[jobs // 2]) / (jobs - jobs // 2)


def _urgent_wait(queue: Queue) -> float:
    import liteq

    declare = queue.app.task(name="urgent", queue=ELSEWHERE, priority=100, limit=liteq.Limit(1))
    task = declare(lambda: time.monotonic())
    with queue.worker(ELSEWHERE):
        began = time.monotonic()
        return task.enqueue().result(120) - began


def _fan_in(queue: Queue, count: int) -> float:
    finished = queue.app.enqueue_many(queue.task.prepare("") for _ in range(count))
    queue.finish_all()
    began = time.monotonic()
    queue.task.using(after=finished).enqueue("")
    queue.worker().run(burst=True)
    took = time.monotonic() - began
    verify("unfinished jobs", queue.unfinished(), 0)
    return took


def _beside_waiters(queue: Queue, count: int, seconds: float) -> Sample:
    async def measure() -> Sample:
        jobs = queue.app.enqueue_many(queue.task.prepare("") for _ in range(count))
        waiting = [asyncio.create_task(job.aresult()) for job in jobs]
        await asyncio.sleep(0)
        await jobs[0].ainfo()  # It takes its turn after each waiter's first look.
        await asyncio.sleep(seconds / 2)
        text, waits = payload(), []
        began, cpu = time.monotonic(), time.process_time()
        while not waits or time.monotonic() < began + seconds:
            before = time.monotonic()
            await queue.task.aenqueue(text)
            waits.append(time.monotonic() - before)
            await asyncio.sleep(0.02)
        busy = (time.process_time() - cpu) / (time.monotonic() - began)
        verify("waiters still waiting", sum(not waiter.done() for waiter in waiting), count)
        return {"wait": 1000 * median(waits), "cpu": 100 * busy}

    return asyncio.run(measure())


def _sized(bench: Bench, entrant: Entrant, case: Callable[..., Sample], count: int) -> Sample:
    return case(bench, entrant, count // bench.scale.shrink)


WAIT = Figure("wait", " ms")
# It has no target: a full core caps it, so a cost for each waiter would always seem to fall.
CPU = Figure("cpu", "%")
# A row's name, title, figure and procedure, and the larger of its two sizes.
CASES = [
    ("queues", "a job, with {:,} queues", COST, queues, 1_000),
    ("more-queues", "a job, with {:,} queues", COST, more_queues, 10_000),
    ("tasks", "a job, with {:,} tasks", COST, tasks, 500),
    ("more-tasks", "a later job, with {:,} tasks", COST, more_tasks, 5_000),
    ("keys", "a job, with {:,} limit keys", COST, keys, 10_000),
    ("urgent", "an urgent job's wait behind {:,} keys", WAIT, urgent, 20_000),
    ("parents", "a parent, in a fan-in on {:,} finished ones", COST, parents, 50_000),
    ("waiters", "CPU beside {:,} waiters", CPU, waiters, 1_000),
    ("aenqueue", "`aenqueue` beside {:,} waiters", WAIT, waiters, 1_000),
]

GROUP = Group(
    "growth",
    "Growth",
    "The time that each costs, against the same with a tenth as many. It should not grow, and the "
    "target leaves a quarter for noise. Waiters are calls of `aresult()`. The urgent job has "
    "another queue and limit, and its worker is idle. A later job is one of the second half, by "
    "when the worker has met every task.",
    [
        Measure(
            f"{database}-growth-{name}",
            f"{DATABASES[database]}, {title.format(count)}",
            figure,
            Trial(_sized, entrant, {"case": case, "count": count}),
            Trial(_sized, entrant.using(f"{count // 10:,}"), {"case": case, "count": count // 10}),
            target=None if figure is CPU else 1.25,
        )
        for database, entrant in LITEQ.items()
        for name, title, figure, case, count in CASES
    ],
)
