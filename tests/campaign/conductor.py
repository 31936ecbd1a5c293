"""Keeps producers and workers running, and does one harm after another to them."""

import itertools
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import liteq
from tests.campaign import actors, flows, ledger, releases, stores, work

WORKERS, PRODUCERS = 3, 2
_KILLS_PER_ROUND = 50  # Each round also has a cycle of deploys, and every other fault once.
_MOST_ROUNDS = 20  # A longer run has more kills in each.
_LONGEST_BACKLOG = 4000
_STALLED_AFTER = 15.0


class Conductor:
    def __init__(self, store, disk, seed, sabotage):
        self.faults = Counter()
        self._store = store
        self._disk = disk
        self._draw = random.Random(seed)
        self._sabotage = sabotage
        self._release = 0
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(
            [actors.__name__, flows.__name__, stores.__name__, "liteq._worker.worker"]
        )
        self._acknowledged = self._context.RawArray("q", PRODUCERS)
        self._wanted = self._context.RawValue("q", 0)
        self._workers, self._producers = [], []
        self._gates, self._numbers = itertools.count(), itertools.count(1)

    def start(self):
        work.jobs.configure(migrate=True)
        work.jobs.counts()
        self._start_all()
        self._begin_flows()

    def run(self, kills, jobs, progress):
        per_round = max(_KILLS_PER_ROUND, kills // _MOST_ROUNDS)
        while (done := self.faults["kill"]) < kills:
            for fault in self._opening_faults():
                self._harm(fault)
            kills_now = min(per_round, kills - done)
            deploys = min(releases.PER_CYCLE, kills_now)
            faults = self._other_faults((done + kills_now) / kills)
            faults += [*[self.kill] * kills_now, *[self.deploy] * deploys]
            self._draw.shuffle(faults)
            for fault in faults:
                self._feed(min(jobs, jobs * (self.faults["kill"] + 1) // kills), jobs // kills)
                self._harm(fault)
            progress(self.faults["kill"], sum(self._acknowledged))
        self._feed(jobs, 0)

    def _opening_faults(self):
        return [self.freeze_hostage, self.kill_hostage]

    def _other_faults(self, progress):
        others = [self.freeze_anywhere, self.stop, self.hold_lock, self.damage]
        others += [self.fill_disk] if self._disk else []
        return [*others, self.harm_store]

    def settle(self):
        """Let the workers finish, or stall, with nothing more going wrong."""
        for producer in self._producers:
            self._kill(producer)
        flows.sweep()
        self._drain(0)
        for worker in self._workers:
            self._stop(worker)
        for worker in self._workers:
            worker.join(30)

    def close(self):
        for process in (*self._workers, *self._producers):
            process.kill()
            process.join()

    def _begin_flows(self):
        """Each kind once with no fault, so that even the shortest campaign checks them all."""
        for name in flows.STORED:
            flows.store_schedule(name)
        for enqueue in dict.fromkeys(flows.KINDS):
            enqueue(self._draw)
        self._drain(20)

    def _harm(self, fault, name=None):
        fault(self._draw)
        self.faults[name or fault.__name__] += 1
        for process in (*self._workers, *self._producers):
            if not process.is_alive():
                raise SystemExit(f"Process {process.pid} ended by itself: {process.exitcode}")

    def _feed(self, total, more):
        """Wait for `total` jobs, and let `more` follow, so that the next fault meets a load."""
        self._drain(_LONGEST_BACKLOG)
        self._wanted.value = total + more + 1
        deadline = time.monotonic() + 120
        while sum(self._acknowledged) < total:
            assert time.monotonic() < deadline, "the producers have stalled"
            time.sleep(0.002)

    def _drain(self, backlog):
        least, deadline = None, time.monotonic() + _STALLED_AFTER
        while time.monotonic() < deadline:
            with suppress(liteq.StoreError):
                queues = work.jobs._core.store.reports.queues()
                left = sum(queue.waiting + queue.ready + queue.running for queue in queues)
                if left <= backlog:
                    return
                if least is None or left < least:
                    least, deadline = left, time.monotonic() + _STALLED_AFTER
            time.sleep(0.02)

    def _start_all(self):
        self._workers += map(self._start_worker, range(WORKERS))
        self._producers += map(self._start_producer, range(PRODUCERS))

    def _start(self, slot, target, *args):
        process = self._context.Process(target=target, args=args)
        process.start()
        return process

    def _start_worker(self, slot):
        number = next(self._numbers)
        worker = self._start(slot, actors.serve, number, self._release, self._sabotage)
        worker.number = number
        return worker

    def _start_producer(self, slot):
        feed = self._acknowledged, slot, self._wanted
        return self._start(slot, actors.produce, self._release, self._draw.random(), *feed)

    def _produce_for_a_deploy(self, draw):
        producer = self._start(0, actors.produce_for_a_deploy, self._release, draw.random())
        producer.join()
        assert producer.exitcode == 0, "a producer failed"

    def _stop(self, worker):
        ledger.record("stopped", worker.number)
        worker.terminate()

    def _await_exit(self, *processes):
        for process in processes:
            process.join(30)
            assert not process.is_alive(), "a worker did not stop"

    def _kill(self, process):
        if hasattr(process, "number"):
            ledger.record("killed", process.number)
        process.kill()
        process.join()

    def _replace(self, process):
        if process in self._workers:
            slot = self._workers.index(process)
            self._workers[slot] = self._start_worker(slot)
        else:
            slot = self._producers.index(process)
            self._producers[slot] = self._start_producer(slot)

    @contextmanager
    def _frozen(self, worker):
        ledger.record("frozen", worker.number)
        os.kill(worker.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            ledger.record("thawed", worker.number)
            os.kill(worker.pid, signal.SIGCONT)

    @contextmanager
    def _hostage(self, obeys=False):
        """A job that is sure to be running, and the worker that runs it."""
        gate = next(self._gates)
        job = work.hostage.enqueue(gate, obeys)
        ledger.record("ack", [job.id], work.hostage.name)
        note = ledger.folder() / f"{gate}.pid"
        deadline = time.monotonic() + 60
        while not note.exists():
            assert time.monotonic() < deadline, "no worker takes an urgent job"
            time.sleep(0.01)
        yield job, next(w for w in self._workers if w.pid == int(note.read_text()))
        (ledger.folder() / f"{gate}.open").touch()

    # The faults.

    def kill(self, draw):
        time.sleep(draw.uniform(0, 0.08))
        victim = draw.choice(self._workers if draw.random() < 0.7 else self._producers)
        self._kill(victim)
        self._replace(victim)

    def kill_hostage(self, draw):
        with self._hostage() as (job, worker):
            self._kill(worker)
            self._replace(worker)
            with suppress(liteq.ResultTimeout):  # So that the time to recover is the kill's alone.
                job.result(2 * actors.STALE_AFTER)

    def stop(self, draw):
        victim = draw.choice(self._workers)
        self._stop(victim)
        self._await_exit(victim)
        self._replace(victim)

    def deploy(self, draw):
        """Replace the processes one by one, so that two releases work side by side."""
        self._produce_for_a_deploy(draw)
        self._release += 1
        ledger.record("deployed")
        outdated = draw.sample([*self._workers, *self._producers], WORKERS + PRODUCERS)
        for position, process in enumerate(outdated):
            if position == len(outdated) // 2:
                self._produce_for_a_deploy(draw)
            (self._stop if process in self._workers else self._kill)(process)
            self._replace(process)
        self._await_exit(*outdated)
        work.jobs.admin.retry(queue=work.DEPLOY_QUEUE, state="waiting")

    def freeze_anywhere(self, draw):
        """Also in the middle of a transaction, which may hold up all the others."""
        with self._frozen(draw.choice(self._workers)):
            time.sleep(actors.STALE_AFTER * draw.uniform(0.5, 2.5))

    def freeze_hostage(self, draw):
        """Thaw a worker only after another has finished its job."""
        with self._hostage() as (job, worker), ExitStack() as stack:
            with self._store.locked():  # So that it is not frozen with the lock in its hands.
                stack.enter_context(self._frozen(worker))
            with suppress(liteq.ResultTimeout):
                job.result(_STALLED_AFTER)
        # Or the next fault could come before the stale outcome does.
        time.sleep(0.5)

    def hold_lock(self, draw):
        with self._store.locked():
            time.sleep(actors.STALE_AFTER * draw.uniform(0.1, 1.5))

    def harm_store(self, draw):
        ledger.record("cut off", None)
        self._store.harm(draw)
        ledger.record("back", None)

    def fill_disk(self, draw):
        self._wanted.value += 2000
        ledger.record("cut off", None)
        with stores.filled(self._disk):
            time.sleep(actors.STALE_AFTER * draw.uniform(0.3, 1.5))
        self._store.revive()
        ledger.record("back", None)

    def damage(self, draw):
        job = work.quick.using(delay=3600).enqueue()
        ledger.record("ack", [job.id], work.quick.name)
        ledger.record("damaged", job.id)
        column = draw.choice(["payload", "extras"])
        rubbish = draw.choice(["", "{", "[[", "null", "[1,2,3]", "\x1b[2J"])
        with self._store.connect() as connection:
            connection.execute(f"UPDATE liteq_jobs SET {column} = '{rubbish}' WHERE id = {job.id}")
        job.retry()
