"""A steady load with a short `keep`, to see that nothing grows: `python -m tests.soak --help`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import anyio
import click
import psycopg

import liteq
from tests.support import postgres

jobs = liteq.App(keep=5, keep_dead=5, migrate=True)

# How much the last third of the run may exceed the middle third: a factor, and then an amount.
_LEEWAY = {"MB": (1.1, 1.0), "descriptors": (1.0, 2), "threads": (1.0, 2)}


@jobs.task
def plain(text):
    return len(text)


@jobs.task
async def waits(text):
    await anyio.sleep(0.001)


@jobs.task(retries=1, backoff=0.1)
def dies():
    raise ValueError("on purpose")


@jobs.task(limit=liteq.Limit(running=2, rate="100/s", key=lambda key: key))
def limited(key):
    liteq.current_job().progress(1, 1)
    return liteq.current_job().step("only", str, key)


@jobs.batched(size=10, max_wait=0.2)
def bulk(items):
    pass


@jobs.task(fair=lambda tenant: tenant, debounce=0.1)
def edited(tenant):
    pass


@jobs.task
def workflow():
    job = liteq.current_job()
    job.gather("parts", [plain.prepare("part")] * 2)
    job.sleep("nap", 0.1)
    return job.receive("go")


@jobs.every(0.5)
def tick():
    pass


def enqueue_a_round(number):
    """Fifty jobs, of every kind."""
    jobs.enqueue_many(plain.prepare("x" * 100) for _ in range(21))
    jobs.enqueue_many(waits.prepare("x" * 100) for _ in range(15))
    plain.using(delay=1, unique_key=number).enqueue("later")
    plain.using(after=[limited.enqueue(number), limited.enqueue(number)]).enqueue("child")
    dies.using(tags=f"round:{number}").enqueue()
    jobs.enqueue_many(bulk.prepare(item) for item in range(5))
    edited.enqueue(number)
    workflow.enqueue().signal("go")
    jobs.schedule(f"stored:{number}", plain.prepare("never"), every=3600)
    jobs.unschedule(f"stored:{number - 10}")


def measure_process(name, pid):
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return {
        f"{name} memory, MB": int(status["VmRSS"].split()[0]) / 1024,
        f"{name} descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        f"{name} threads": int(status["Threads"]),
    }


def measure_store(dsn):
    if not dsn.startswith("postgresql"):
        return {
            f"{n}, MB": os.path.getsize(dsn + end) / 2**20
            for n, end in (("file", ""), ("WAL", "-wal"))
        }
    with psycopg.connect(dsn) as connection:
        sizes = """SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables
            UNION ALL SELECT sum(size) FROM pg_ls_waldir()"""
        tables, wal = (float(size) / 2**20 for (size,) in connection.execute(sizes))
    return {"tables, MB": tables, "WAL, MB": wal}


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgres"]))
@click.option("--minutes", default=15.0)
@click.option("--rate", default=1000, help="Jobs a second.")
def main(kind, minutes, rate):
    """Run a worker and a producer, and compare the thirds of the run. It reads Linux's /proc."""
    with ExitStack() as stack:
        dsn = f"{stack.enter_context(tempfile.TemporaryDirectory())}/jobs.db"
        if kind == "postgres":
            dsn = stack.enter_context(postgres.Server(fsync=True)).dsn
            with psycopg.connect(dsn, autocommit=True) as connection:
                # The server lets its log grow to this size, which by default would take hours.
                connection.execute("ALTER SYSTEM SET max_wal_size = '96MB'")
                connection.execute("SELECT pg_reload_conf()")
        os.environ["LITEQ_DSN"] = dsn
        stack.enter_context(closing(jobs)).counts()
        command = [sys.executable, "-m", "liteq", "worker", "tests.soak:jobs"]
        worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(worker.terminate)
        began, rounds, samples = time.monotonic(), 0, []
        while (elapsed := time.monotonic() - began) < minutes * 60:
            time.sleep(max(0, rounds * 50 / rate - elapsed))
            enqueue_a_round(rounds := rounds + 1)
            if elapsed >= len(samples) * minutes * 60 / 180:
                processes = measure_process("worker", worker.pid)
                samples.append(processes | measure_process("producer", "self") | measure_store(dsn))
        print(f"{rounds * 50} jobs in {minutes:g} minutes, ending with {jobs.counts()}")

    size = len(samples) // 3
    growing = []
    print(f"{'Median in each third':24}")
    for name in samples[0]:
        thirds = [statistics.median(s[name] for s in samples[n * size :][:size]) for n in range(3)]
        print(f"{name:24}", *(f"{value:8.1f}" for value in thirds))
        factor, amount = _LEEWAY[name.split()[-1]]
        if thirds[2] > thirds[1] * factor + amount:
            growing.append(name)
    if growing:
        sys.exit(f"Still growing: {'; '.join(growing)}")


if __name__ == "__main__":
    main()
