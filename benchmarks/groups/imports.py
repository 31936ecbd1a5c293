from __future__ import annotations

import subprocess
import sys
from typing import TYPE_CHECKING

from benchmarks.entrants import HUEY, HUEY_ALONE, LITEQ
from benchmarks.model import Entrant, Figure, Group, Measure, Sample, Trial, TrialFailed

if TYPE_CHECKING:
    from benchmarks.bench import Bench

SCRIPT = "import time; t = time.perf_counter(); {}; print(time.perf_counter() - t)"


def import_time(bench: Bench, entrant: Entrant, statement: str) -> Sample:
    command = [sys.executable, "-c", SCRIPT.format(statement)]
    subprocess.run(command, capture_output=True)  # Leaves the bytecode cached.
    child = subprocess.run(command, capture_output=True, text=True)
    if child.returncode != 0:
        raise TrialFailed(f"`{statement}` failed:\n{child.stderr}")
    return {"time": 1000 * float(child.stdout)}


def importing(entrant: Entrant, statement: str) -> Trial:
    return Trial(import_time, entrant, {"statement": statement})


GROUP = Group(
    "imports",
    "Import",
    "The app's and the worker's class, in a new interpreter.",
    [
        Measure(
            "import-time",
            "Import time",
            Figure("time", " ms"),
            importing(LITEQ["sqlite"], "from liteq import App, Worker"),
            importing(HUEY, "import huey.consumer"),
            target=1,
            others=(importing(HUEY_ALONE, "import benchmarks.contenders.huey_alone"),),
        )
    ],
    by_default=False,
)
