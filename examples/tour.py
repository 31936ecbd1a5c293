"""A tour of liteq: a job that is retried, a schedule, and a job whose worker is killed.

    python examples/tour.py

It starts real worker processes, which import this file, on a temporary SQLite store.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import liteq

jobs = liteq.App()
say = partial(print, flush=True)


@jobs.task(retries=5, backoff=0.2)
def send_mail(to: str) -> str:
    if liteq.current_job().attempt < 3:
        raise ConnectionError("the mail server is down")
    return f"sent to {to}"


@jobs.every(0.5)
def check_inbox() -> str:
    return f"checked for {liteq.current_job().scheduled_at:%H:%M:%S.%f}"[:-5]


@jobs.task
def render(scene: str) -> str:
    job = liteq.current_job()
    say(f"   worker {os.getpid()} begins attempt {job.attempt}")
    job.progress(1, 2)
    if job.attempt == 1:
        time.sleep(60)  # The tour kills the worker here.
    return f"rendered {scene}"


def show_a_retry() -> None:
    say("1. A job that fails is tried again.")
    job = send_mail.enqueue("ada@example.com")
    result, info = job.result(timeout=30), job.info()
    for failure in info.errors:
        say(f"   attempt {failure.attempt} raised {failure}")
    say(f"   attempt {info.attempts} returned {result!r}")


def show_a_schedule() -> None:
    say("\n2. A schedule makes one job a tick, here every half second.")
    while len(ticks := jobs.admin.jobs(task=check_inbox.name)) < 3:
        time.sleep(0.05)
    for tick in reversed(ticks[-3:]):
        say(f"   job {tick.id} returned {jobs.job(tick.id).result(timeout=30)!r}")


def show_a_crash(first: subprocess.Popen) -> None:
    say("\n3. A job outlives its worker.")
    job = render.enqueue("sunrise")
    while job.info().progress is None:
        time.sleep(0.05)
    first.kill()
    say(f"   kill -9 {first.pid}, halfway through the job")
    with worker():
        result = job.result(timeout=30)
    say(f"   attempt {job.info().attempts} returned {result!r}")


@contextmanager
def worker() -> Iterator[subprocess.Popen]:
    """Run `liteq worker tour:jobs` in a process of its own."""
    command = [sys.executable, "-m", "liteq", "worker", "tour:jobs", "--log-level", "error"]
    with subprocess.Popen(command, cwd=Path(__file__).parent) as process:
        try:
            yield process
        finally:
            process.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(jobs):
        os.environ["LITEQ_DSN"] = f"{folder}/jobs.db"  # The workers inherit it.
        with worker() as first:
            show_a_retry()
            show_a_schedule()
            show_a_crash(first)
        counts = jobs.counts()
        say(f"\n{counts['done']} jobs are done, and {counts['dead']} are dead.")
