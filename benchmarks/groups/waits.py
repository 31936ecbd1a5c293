from __future__ import annotations

import random
import threading
import time
from statistics import median
from typing import TYPE_CHECKING, Any

from benchmarks.entrants import DBOS, LITEQ
from benchmarks.groups.drain import drain
from benchmarks.groups.wakeup import MEDIAN, WARM_UP, wakeup
from benchmarks.model import COST, DATABASES, RATE, Entrant, Group, Measure, Sample, Trial, verify
from benchmarks.workload import PATIENCE

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue
    from benchmarks.model import Database


def signal_to_resumption(bench: Bench, entrant: Entrant) -> Sample:
    jobs = WARM_UP + bench.scale.wakeups
    with bench.actors(entrant, 2) as (sender, worker):
        worker.ask(_resume, jobs)
        sender.call(_signal, jobs)
        delays = worker.answer()
        verify("jobs resumed", len(delays), jobs)
        verify("unfinished jobs", sender.call("unfinished"), 0)
    return {"median": 1000 * median(delays[WARM_UP:])}


def _signal(queue: Queue, count: int) -> None:
    jobs = queue.app.enqueue_many([queue.app.ref("listen").prepare()] * count)
    while queue.app.counts()["waiting"] < count:
        time.sleep(0.01)
    gaps = random.Random(0)
    for job in jobs:
        time.sleep(gaps.uniform(0.01, 0.02))
        job.signal("go", time.monotonic())


def _resume(queue: Queue, jobs: int) -> list[float]:
    from liteq import current_job

    delays: list[float] = []
    complete = threading.Event()

    @queue.app.task(name="listen")
    def listen() -> None:
        sent_at = current_job().receive("go")
        delays.append(time.monotonic() - sent_at)
        if len(delays) >= jobs:
            complete.set()

    queue.start()
    complete.wait(PATIENCE)
    queue.stop()
    return delays


def gather(bench: Bench, entrant: Entrant, children: int) -> Sample:
    with bench.actors(entrant, 1) as [worker]:
        return {"cost": worker.call(_gather, children // bench.scale.shrink)}


def _gather(queue: Queue, count: int) -> float:
    from liteq import current_job

    child = queue.app.task(lambda n: n, name="child")

    @queue.app.task(name="parent")
    def parent() -> int:
        return sum(current_job().gather("all", map(child.prepare, range(count))))

    queue.start()
    began = time.monotonic()
    total = parent.enqueue().result()
    took = time.monotonic() - began
    queue.stop()
    verify("as the children's sum", total, sum(range(count)))
    return 1e6 * took / count


def tree(bench: Bench, entrant: Entrant) -> Sample:
    with bench.actors(entrant, 1) as [worker]:
        return {"rate": worker.call(_tree, max(2, 10 // bench.scale.shrink))}


def _tree(queue: Queue, width: int) -> float:
    from liteq import current_job

    @queue.app.task(name="node")
    def node(depth: int) -> int:
        below: list[Any] = [node.prepare(depth - 1)] * width
        return 1 + sum(current_job().gather("below", below)) if depth else 1

    began, job = time.monotonic(), node.enqueue(3)
    queue.worker().run(burst=True)
    took, jobs = time.monotonic() - began, sum(width**depth for depth in range(4))
    verify("jobs in the tree", job.result(0), jobs)
    return jobs / took


def _measures(database: Database) -> list[Measure]:
    entrant, title, dbos = LITEQ[database], DATABASES[database], DBOS[database]
    tuned = dbos.using("DBOS, tuned", worker_concurrency=10, polling_interval_sec=0.01)
    return [
        Measure(
            f"{database}-five-steps",
            f"{title}, workflows of five steps",
            RATE,
            drain(entrant.using(body="five steps"), share=0.2),
            drain(tuned, share=0.02),
            target=5,
            others=(drain(dbos, share=0.02),),
        ),
        Measure(
            f"{database}-signal",
            f"{title}, signal to resumption",
            MEDIAN,
            Trial(signal_to_resumption, entrant),
            wakeup(entrant.using("enqueue to start")),
            target=2,
        ),
        Measure(
            f"{database}-gather",
            f"{title}, a gather of 50,000, for each child",
            COST,
            Trial(gather, entrant, {"children": 50_000}),
            Trial(gather, entrant.using("of 5,000"), {"children": 5_000}),
            target=1.1,
        ),
        Measure(
            f"{database}-tree",
            f"{title}, jobs of a tree three levels deep, in one slot",
            RATE,
            Trial(tree, entrant.using(concurrency=1)),
        ),
    ]


GROUP = Group(
    "waits",
    "Workflows",
    "A workflow's five steps do nothing, and each is committed before the next begins. Its rate is "
    "taken as a drain's. A signal is timed from just before it is sent until `receive` returns in "
    "another process. A gather is timed from its job's enqueue to its result. In the tree, each "
    "job has ten children.",
    [measure for database in DATABASES for measure in _measures(database)],
)
