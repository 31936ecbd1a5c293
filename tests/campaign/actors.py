"""What the campaign's producer and worker processes do.

As a program, it is `worker NUMBER` or `producer`, of only the work that the released liteq knows.
"""

import importlib
import logging
import os
import random
import sys
import time
import warnings
from contextlib import suppress

import liteq
from tests.campaign import ledger, releases, work

STALE_AFTER = 3.0
_RELEASED_RATE = 400


def _log_to_file():
    warnings.filterwarnings("ignore", ".*multi-threaded, use of fork")
    logging.basicConfig(
        filename=ledger.folder() / "log", format="%(asctime)s %(process)d %(message)s"
    )
    logging.getLogger("liteq.job").disabled = True


def _load(release):
    """Become a process of this release. Returns its modules of mixed jobs and of flows."""
    _log_to_file()
    os.environ[releases.VARIABLE] = str(release)
    return [importlib.import_module(f"tests.campaign.{name}") for name in ("mixed", "flows")]


def produce_for_a_deploy(release, seed):
    mixed, _ = _load(release)
    mixed.enqueue_for_a_deploy()
    mixed.enqueue_some(random.Random(seed), 20, in_children=0.05)


def produce(release, seed, acknowledged, slot, wanted):
    mixed, flows = _load(release)
    draw = random.Random(seed)
    while True:
        if sum(acknowledged) >= wanted.value:
            time.sleep(0.005)
            continue
        # An enqueue that raises is not acknowledged, so its job may or may not exist.
        with suppress(liteq.StoreError):
            if draw.random() < 0.1:
                mixed.enqueue_some(draw, 10, in_children=0.004)
            if draw.random() < 0.2:
                acknowledged[slot] += draw.choice(flows.KINDS)(draw)
            for count in _produce_plain_work(draw):
                acknowledged[slot] += count


def _produce_plain_work(draw):
    for task, jobs in _enqueue_something(draw):
        ledger.record("ack", [job.id for job in jobs], task.name)
        yield len(jobs)


def _enqueue_something(draw):
    def many(task, count, *args):
        return task, work.jobs.enqueue_many(task.prepare(*args) for _ in range(count))

    key = draw.randrange(5)
    match draw.randrange(20):
        case 0 | 1 | 2 | 3:
            yield many(work.quick.using(priority=draw.randrange(3)), draw.randrange(50, 250))
        case 4 | 5:
            yield many(work.quick_async, draw.randrange(50, 250))
        case 6:
            yield many(work.quick.using(delay=draw.uniform(0.05, 3)), 30)
        case 7:
            yield many(draw.choice([work.slow, work.slow_async]), 2, draw.uniform(0.01, 0.2))
        case 8:
            yield many(work.flaky, 5, draw.randrange(1, 3))
        case 9:
            yield many(draw.choice([work.doomed, work.stepper]), 3)
        case 10:
            yield many(work.snoozer, 2, time.time() + 0.2)
        case 11:
            yield many(work.limited.using(metadata={"key": key}), 10, key)
        case 12:
            yield many(work.rated, 3)
        case 13:
            _, parents = batch = many(work.flaky, 8, draw.randrange(2))
            yield batch
            yield many(work.child.using(after=parents), 2)
        case 14:
            if draw.random() < 0.3:
                yield many(work.forker, 1)
                work.fork_and_enqueue()
        case 15:
            yield many(work.slow.using(unique_key=key), 1, 0.02)
        case 16:
            length = draw.randrange(3000, 9000)
            yield many(work.bulky, 2, "x" * length, length)
        case _:
            yield work.quick, [work.quick.enqueue()]


def serve(number, release, sabotage):
    _, flows = _load(release)
    flows.note_turns()
    if sabotage:
        sabotage()
    _serve(number)


def _serve(number):
    os.environ[work.WORKER] = str(number)
    options = {"heartbeat_interval": 0.5, "stale_after": STALE_AFTER, "drain_timeout": 0.1}
    liteq.Worker(work.jobs, concurrency=work.CONCURRENCY, **options).run()


def _produce_steadily():
    """It tolerates no error, since a migration must not fail an enqueue."""
    draw = random.Random()
    while True:
        time.sleep(sum(_produce_plain_work(draw)) / _RELEASED_RATE)


if __name__ == "__main__":
    _log_to_file()
    os.environ[releases.VARIABLE] = "0"
    _serve(sys.argv[2]) if sys.argv[1] == "worker" else _produce_steadily()
