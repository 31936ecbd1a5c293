"""Graphile Worker runs in node, through `graphile.js`. It is installed in the user's cache."""

import json
import os
import shutil
import subprocess
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.application import PLAIN, Application, Call, limit_key
from benchmarks.contenders import Contender
from benchmarks.model import NotMeasured, TrialFailed
from benchmarks.workload import Progress

VERSION = "0.17.3"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = CACHE / "liteq-benchmarks" / f"graphile-worker-{VERSION}"
ADD_JOBS = """
SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
    SELECT spec FROM json_populate_recordset(NULL::graphile_worker.job_spec, %s::json) AS spec
))
"""


class Queue(Contender):
    def __init__(self, dsn: str, application: Application = PLAIN, **settings: Any) -> None:
        _install()
        self.application = application
        self._settings = {"connectionString": dsn, **settings}
        self._db = psycopg.connect(dsn, autocommit=True)
        [(schema,)] = self._db.execute("SELECT to_regnamespace('graphile_worker')")
        if schema is None and self._node().wait():
            raise TrialFailed("Graphile Worker could not create its tables.")

    def enqueue_many(self, calls: list[Call]) -> None:
        [(now,)] = self._db.execute("SELECT now()")
        specs = [
            {
                "identifier": call.task.name,
                "payload": {"text": call.payload},
                # The jobs of a named queue run one at a time.
                "queue_name": limit_key(call.payload) if call.task.per_key else None,
                "run_at": (now + timedelta(seconds=call.delay or 0)).isoformat(),
                "job_key": call.unique,
            }
            for call in calls
        ]
        self._db.execute(ADD_JOBS, [json.dumps(specs)])

    def drain(self, jobs: int, seconds: float) -> Progress:
        tasks = [task.name for task in self.application.tasks]
        self._worker = self._node(tasks=tasks, jobs=jobs, seconds=seconds)
        assert self._worker.stdout
        elapsed, begun = json.loads(self._worker.stdout.readline())
        return Progress(time.monotonic() - elapsed, begun)

    def unfinished(self) -> int:
        [(count,)] = self._db.execute("SELECT count(*) FROM graphile_worker.jobs")
        return int(count)

    def _node(self, **drain: object) -> subprocess.Popen[bytes]:
        order = json.dumps({"settings": self._settings, **drain})
        return subprocess.Popen(
            ["node", Path(__file__).with_suffix(".js"), order],
            env=os.environ | {"NODE_PATH": str(FOLDER / "node_modules")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )


def _install() -> None:
    installed = FOLDER / "installed"
    for program in ("node",) if installed.exists() else ("node", "npm"):
        if shutil.which(program) is None:
            raise NotMeasured(f"{program} is not installed")
    if installed.exists():
        return
    FOLDER.mkdir(parents=True, exist_ok=True)
    command = ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", str(FOLDER)]
    npm = subprocess.run([*command, f"graphile-worker@{VERSION}"], capture_output=True, text=True)
    if npm.returncode:
        raise NotMeasured("npm could not install it: " + npm.stderr.strip().partition("\n")[0])
    installed.touch()
