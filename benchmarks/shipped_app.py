"""The application that a contender's own command line loads. It prints its `Progress`."""

import importlib
import json
import os
import threading

from benchmarks.workload import Counter

module, dsn, jobs, seconds = json.loads(os.environ["BENCHMARK_DRAIN"])
queue = importlib.import_module(f"benchmarks.contenders.{module}").Queue(dsn)
queue.on_job = counter = Counter(jobs)
app = queue.app

threading.Thread(
    target=lambda: print(json.dumps(counter.wait(seconds)), flush=True), daemon=True
).start()
