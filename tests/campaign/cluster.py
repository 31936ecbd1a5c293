"""The campaign on three hosts and a replicated Postgres: the harms that only a network can do."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import liteq
from tests.campaign import actors, ledger, network, work
from tests.campaign.conductor import PRODUCERS, WORKERS, Conductor
from tests.support import released
from tests.support.helpers import wait_for

_REPOSITORY = Path(__file__).parents[2]


class _Released(subprocess.Popen):
    """A process of the released liteq, which answers to what the conductor asks of its others."""

    def __init__(self, *args):
        path = os.pathsep.join(map(str, [released.folder(), _REPOSITORY]))
        environment = os.environ | {"PYTHONPATH": path}
        super().__init__([sys.executable, "-m", *args], cwd=ledger.folder(), env=environment)

    exitcode = property(subprocess.Popen.poll)

    def is_alive(self):
        return self.poll() is None

    def join(self, timeout=None):
        with suppress(subprocess.TimeoutExpired):
            self.wait(timeout)


class ClusterConductor(Conductor):
    def __init__(self, store, net, failovers, **options):
        super().__init__(store, disk=None, **options)
        self._net = net
        self._hosts = [net.add_host() for _ in range(WORKERS)]
        self._failovers = failovers
        self._is_released = True

    def start(self):
        """Begin on the released code, and roll to today's through the migration, under load."""
        assert _Released("liteq", "migrate").wait() == 0
        self._start_all()
        self._await_workers()
        self._await_progress()
        self._harm(self._kill_released, "kill_released")
        subprocess.run([sys.executable, "-m", "liteq", "migrate"], check=True)
        self.faults["migration"] += 1
        self._await_progress()
        self._is_released = False
        for process in [*self._workers, *self._producers]:  # New features need every worker.
            self._harm(lambda _, process=process: self._upgrade(process), "upgrade")
        self._begin_flows()

    def _kill_released(self, draw):
        self._kill(worker := draw.choice(self._workers))
        self._replace(worker)
        self._await_workers()

    def _upgrade(self, process):
        if process in self._workers:
            self._stop(process)
            self._await_exit(process)
            self._replace(process)
            self._await_workers()
            self._await_progress()
        else:
            self._kill(process)
            self._replace(process)

    def _start(self, slot, target, *args):
        host = self._hosts[slot]
        if not self._is_released:
            return super()._start(slot, network.run_on, host.namespace, target, *args)
        with self._net.on(host):
            role = ("worker", str(args[0])) if target is actors.serve else ("producer",)
            return _Released(actors.__name__, *role)

    def _opening_faults(self):
        return [self.partition_hostage, self.kill_hostage]

    def _other_faults(self, progress):
        done = self.faults["fail_over"] + self.faults["fail_over_behind"]
        kinds = [self.fail_over, self.fail_over_behind]
        failovers = [kinds[n % 2] for n in range(done, round(self._failovers * progress))]
        return [self.partition, self.drop_packets, self.freeze_anywhere, self.stop, *failovers]

    def _query(self, statement):
        return self._store.primary.run(statement)

    def _await_progress(self):
        newest = "SELECT coalesce(max(id), 0) FROM liteq_jobs"
        [before] = self._query(newest)
        wait_for(lambda: self._query(f"{newest} WHERE stage = 'done'")[0] > before + 200)

    def _await_workers(self):
        """Until each has reported to the primary, which shows that it has followed a failover."""
        reported = f"""SELECT (profile::json ->> 'pid')::int FROM liteq_workers
            WHERE heartbeat_at > {time.time()}"""
        pids = {worker.pid for worker in self._workers}
        wait_for(lambda: pids <= set(self._query(reported)), 60)

    @contextmanager
    def _outage(self, worker=None):
        """Of the worker with this number, or of all."""
        self._wanted.value = sum(self._acknowledged) + 1500
        ledger.record("cut off", worker)
        yield
        self._await_workers()
        ledger.record("back", worker)

    def _await_store(self):
        def answers():
            with suppress(liteq.StoreUnavailable):
                return work.jobs.counts()

        wait_for(answers, 60)

    # The faults.

    def partition(self, draw):
        slot = draw.randrange(WORKERS)
        with self._outage(self._workers[slot].number), self._hosts[slot].partitioned():
            time.sleep(actors.STALE_AFTER * draw.uniform(0.1, 2))

    def partition_hostage(self, draw):
        """Mend the link only after another worker has finished the job."""
        with self._hostage(obeys=True) as (job, worker):
            host = self._hosts[self._workers.index(worker)]
            with self._outage(worker.number), host.partitioned():
                job.result(60)

    def drop_packets(self, draw):
        slot = draw.randrange(WORKERS)
        with self._outage(self._workers[slot].number), self._hosts[slot].dropping(self.faults):
            time.sleep(actors.STALE_AFTER * draw.uniform(0.5, 1))

    def fail_over(self, draw):
        """The standby has every commit. The primary crashes, and sometimes its host vanishes."""
        store = self._store
        with self._outage():
            time.sleep(draw.uniform(0, 0.2))
            with store.primary.machine.partitioned() if draw.random() < 0.5 else nullcontext():
                store.primary.stop("immediate")
                store.promote()
                time.sleep(draw.uniform(0, 2))
        self._await_store()
        store.add_standby()

    def fail_over_behind(self, draw):
        """The standby lacks the last commits.

        Producers are replaced, since the ids that they hold may now be those of other jobs.
        """
        store = self._store
        with self._outage(), store.apart():
            ids = store.unfinished_on_standby()
            for at in range(0, len(ids), 300):
                ledger.record("unfinished on the standby", ids[at : at + 300])
            ledger.record("unreplicated")
            store.stop_waiting()
            acknowledged = sum(self._acknowledged)
            self._wanted.value = acknowledged + 1500
            wait_for(lambda: sum(self._acknowledged) > acknowledged + 300)
            time.sleep(draw.uniform(0, 0.5))
            store.primary.stop("immediate")
            for producer in self._producers:
                self._kill(producer)
            self.faults["jobs acknowledged without the standby"] += (
                sum(self._acknowledged) - acknowledged
            )
            ledger.record("promoted")
            store.promote()
            for slot in range(PRODUCERS):
                self._replace(self._producers[slot])
        self._await_store()
        store.add_standby()
