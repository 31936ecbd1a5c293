from __future__ import annotations

import json
import os
import select
import subprocess
import sys
import tempfile
from typing import TYPE_CHECKING

from benchmarks import workload
from benchmarks.entrants import HUEY, LITEQ
from benchmarks.model import RATE, Entrant, Group, Measure, Sample, Trial, TrialFailed

if TYPE_CHECKING:
    from benchmarks.bench import Bench

COMMANDS = {
    "liteq": ["liteq", "worker", "benchmarks.shipped_app:app"],
    "huey": ["huey.bin.huey_consumer", "benchmarks.shipped_app.app"],
}


def from_the_command_line(bench: Bench, entrant: Entrant) -> Sample:
    jobs = bench.scale.jobs
    with bench.actors(entrant, 1) as [producer], tempfile.TemporaryFile("w+") as log:
        producer.call(workload.fill, jobs)
        order = json.dumps([entrant.module, producer.dsn, jobs, bench.scale.seconds])
        with subprocess.Popen(
            [sys.executable, "-m", *COMMANDS[entrant.module]],
            env=os.environ | {"BENCHMARK_DRAIN": order},
            stdout=subprocess.PIPE,
            stderr=log,
        ) as worker:
            try:
                assert worker.stdout
                ready, _, _ = select.select([worker.stdout], [], [], 2 * workload.PATIENCE)
                if not (ready and (line := worker.stdout.readline())):
                    log.seek(0)
                    raise TrialFailed(f"No job ran. The log ends:\n{log.read()[-2000:]}")
                progress = workload.Progress(*json.loads(line))
                return {"rate": producer.call(workload.committed_rate, jobs, progress)}
            finally:
                worker.kill()


GROUP = Group(
    "shipped",
    "The worker as shipped",
    "A sync drain by `liteq worker` and by `huey_consumer`, each with no options and with its log "
    "going to a file.",
    [
        Measure(
            "sqlite-shipped",
            "SQLite, `liteq worker` with its log",
            RATE,
            Trial(from_the_command_line, LITEQ["sqlite"]),
            Trial(from_the_command_line, HUEY),
            target=3,
        )
    ],
)
