"""A workflow that waits: count the words of some pages, ask an editor, and publish a report.

Run it with `python examples/pipeline.py`. It uses LITEQ_DSN if that is set (on Postgres, run
`liteq migrate` first), and else a temporary file.
"""

import os
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import anyio

import liteq

jobs = liteq.App()

HOSTS = ["north.example", "south.example"]


@dataclass
class Verdict:
    by: str
    approved: bool


@jobs.task(limit=liteq.Limit(running=1, rate="20/s", key=lambda host: host))
async def download(host: str, page: int) -> str:
    """One request at a time to each host."""
    await anyio.sleep(0.01)  # Stands in for the network, so that the example runs anywhere.
    return f"queue {host} queue page-{page} job " * 2000


@jobs.task(executor="process", timeout=60)
def count_words(host: str) -> dict[str, int]:
    """CPU-bound, so it runs in a child process, which the timeout can kill."""
    texts = liteq.current_job().gather("pages", [download.prepare(host, n) for n in range(3)])
    return dict(Counter(" ".join(texts).split()))


@jobs.task(backoff=0.1)
def report(hosts: list[str], folder: Path) -> str:
    """It runs again from its first line after each wait, so whatever has an effect is a step."""
    job = liteq.current_job()
    counts = job.gather("count", [count_words.prepare(host) for host in hosts])
    words = sum(map(Counter, counts), Counter[str]())
    [(commonest, _)] = words.most_common(1)
    summary = f"{len(hosts)} hosts, {words.total()} words, most often {commonest!r}"

    job.progress(1, 2, "waiting for an editor")
    verdict = job.receive("verdict", timeout=timedelta(days=3), type=Verdict)
    if not verdict.approved:
        return f"refused by {verdict.by}"

    job.progress(2, 2, f"approved by {verdict.by}")
    job.sleep("embargo", timedelta(seconds=0.2))
    job.step("publish", publish, folder, summary)
    job.step("announce", announce, job.attempt)
    return summary


def publish(folder: Path, summary: str) -> None:
    print("publishing")
    (folder / "report.txt").write_text(summary)


def announce(attempt: int) -> None:
    """Fails the first time, to show that the retry does not publish again."""
    if attempt == 1:
        raise ConnectionError("the chat server is down, as this example intends")
    print(f"announced on attempt {attempt}")


def main(folder: Path) -> None:
    jobs.configure(os.environ.get("LITEQ_DSN") or folder / "pipeline.db")
    job = report.enqueue(HOSTS, folder)

    # One slot is enough for the whole tree, since a job that waits holds none.
    with liteq.Worker(jobs, concurrency=1):
        for info in job.watch(timeout=60):
            if info.state == "waiting" and info.progress_message:
                print(f"{info.progress_message}, with children {info.children}")
                break

    # No worker runs now. The signal is stored, and a new worker carries on from the wait.
    job.signal("verdict", Verdict(by="Ada", approved=True))
    with liteq.Worker(jobs, concurrency=1):
        print("report:", job.result(timeout=60))
    jobs.close()


# A child process imports this file, and must not run the pipeline again.
if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
