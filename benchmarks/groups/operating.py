from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from benchmarks.entrants import LITEQ
from benchmarks.groups.migration import INSERT, version_1
from benchmarks.model import DATABASES, Entrant, Figure, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue
    from benchmarks.model import Database

CHUNK = 20_000
JOBS_PER_TAG = 10
SHARES = {"done": 0.6, "ready": 0.3, "delayed": 0.1}


def overview(bench: Bench, entrant: Entrant, is_released: bool = False) -> Sample:
    import liteq
    from tests.support import released

    with bench.store(entrant) as dsn:
        with closing(version_1(entrant, dsn)) as connection:
            for stage, share in SHARES.items():
                count = int(share * bench.scale.backlog)
                connection.execute(INSERT.format(stage=stage, text="x" * 100, count=count))
            connection.execute("UPDATE liteq_jobs SET due_at = 4e9 WHERE stage = 'delayed'")
            connection.execute(
                "UPDATE liteq_jobs SET finished_at = id, prune_at = 4e9 WHERE stage = 'done'"
            )
            if not is_released:
                with closing(liteq.App(dsn, migrate=True)) as app:
                    app.counts()
            if entrant.database == "postgres":
                connection.execute("VACUUM ANALYZE")
                connection.execute("CHECKPOINT")
        timer = Path(__file__).parents[1] / "page_timer.py"
        command = [sys.executable, "-P", str(timer), dsn, str(2 * bench.scale.seconds)]
        environment = os.environ | (released.environment() if is_released else {})
        return dict(json.loads(subprocess.check_output(command, env=environment)))


def tagged(queue: Queue, jobs: int) -> None:
    tags = jobs // JOBS_PER_TAG
    for start in range(0, jobs, CHUNK):
        numbers = range(start, min(jobs, start + CHUNK))
        queue.app.enqueue_many(queue.task.using(tags=f"c:{n % tags}").prepare("") for n in numbers)


def few_tagged(queue: Queue, jobs: int) -> None:
    tagged(queue, max(100, jobs // 1000))


def search(bench: Bench, entrant: Entrant, is_large: bool = False) -> Sample:
    with bench.actor(
        entrant, bench.kept_store(entrant, tagged if is_large else few_tagged)
    ) as actor:
        return {"search": actor.call(_time_searches)}


def _time_searches(queue: Queue) -> float:
    times = []
    for number in range(100):
        began = time.perf_counter()
        verify("jobs", len(queue.app.admin.jobs(tag=f"c:{number % 10}")), JOBS_PER_TAG)
        times.append(1000 * (time.perf_counter() - began))
    return median(times)


def _measures(database: Database) -> list[Measure]:
    entrant, title = LITEQ[database], DATABASES[database]
    before = Trial(overview, entrant.using("format version 1"), {"is_released": True})
    return [
        *(
            Measure(
                f"{database}-overview-{key}",
                f"{title}, the overview, {what}",
                Figure(key, " ms"),
                Trial(overview, entrant),
                before,
                target=0.2,
            )
            for key, what in (("first", "first request"), ("open", "mean request of a minute"))
        ),
        Measure(
            f"{database}-tag-search",
            f"{title}, a search by tag",
            Figure("search", " ms"),
            Trial(search, entrant, {"is_large": True}),
            Trial(search, entrant.using("small store")),
            target=1.5,
        ),
    ]


GROUP = Group(
    "operating",
    "Looking into a large store",
    "{backlog:,} jobs. For the overview, 60% are done, 30% ready and 10% delayed. It is asked for "
    "30 times, 2 s apart as by an open page, and the mean includes the first request. Beside it is "
    "the release of format version 1. A tag has 10 jobs, and the small store a thousandth as many "
    "in all.",
    [measure for database in DATABASES for measure in _measures(database)],
    by_default=False,
)
