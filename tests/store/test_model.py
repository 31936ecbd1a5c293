"""Any sequence of calls leaves a store in the state that a simple model predicts.

This model knows claims, tokens and order. Limits, parents and steps are in test_model_deploys.py.
"""

from collections import Counter
from dataclasses import dataclass

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from liteq._model.job import FINISHED
from liteq._model.reports import JobFilter
from tests.support.helpers import every_driver
from tests.support.manual_worker import BOOM, cancel, ids, new_job, outcome, retry
from tests.support.sql import sql

# The clock moves in days. Every wait is half a day, so a test's real seconds decide nothing.
DAY = 86400.0
WAIT = DAY / 2

workers = st.sampled_from("ab")
queues = st.sampled_from("qr")
picks = st.integers(0, 30)
features = {"delay": st.just(WAIT), "unique_key": st.just("k"), "expires_in": st.just(DAY)}
new_jobs = st.tuples(
    queues, st.integers(0, 2), st.just({}) | st.fixed_dictionaries({}, optional=features)
)
endings = st.tuples(
    picks,
    st.sampled_from(["done", "done", "retry", "dead", "cancelled", "crashed", "released"]),
    st.sampled_from([0.0, WAIT]),
)


@dataclass
class Job:
    queue: str
    priority: int
    keyed: bool
    state: str
    expiring: bool
    attempts: int = 0
    claim: object = None
    worker: str | None = None
    cancelling: bool = False


class Machine(RuleBasedStateMachine):
    def __init__(self, worker, dsn):
        super().__init__()
        self.worker, self.store = worker, worker.store
        self.jobs, self.claims, self.paused, self.last_id = {}, [], set(), 0
        for table in ("jobs", "dead_jobs", "paused_queues"):
            sql(dsn, f"DELETE FROM liteq_{table}")
        self.peers = {name: self.rejoin(name) for name in "ab"}

    def rejoin(self, worker):
        self.store.workers.retire(worker)
        return self.worker.peer(worker)

    def pick(self, n):
        return list(self.jobs.items())[n % len(self.jobs)]

    def key_holder(self):
        return next((i for i, j in self.jobs.items() if j.keyed and j.state not in FINISHED), None)

    def stop(self, job, state):
        job.state = "cancelled" if job.cancelling else state
        job.claim, job.worker, job.cancelling, job.expiring = None, None, False, False

    @rule(batch=st.lists(new_jobs, min_size=1, max_size=4))
    def enqueue(self, batch):
        made = self.store.jobs.enqueue([new_job("t", q, rank, **kind) for q, rank, kind in batch])
        for at, (job_id, (queue, rank, kind)) in enumerate(zip(made.ids, batch, strict=True)):
            holder = self.key_holder() if "unique_key" in kind else None
            assert (at in made.duplicates) == (holder is not None)
            if holder:
                assert job_id == holder
                continue
            assert job_id > self.last_id
            self.last_id = job_id
            state = "waiting" if "delay" in kind else "ready"
            self.jobs[job_id] = Job(queue, rank, "unique_key" in kind, state, "expires_in" in kind)

    @precondition(lambda self: self.jobs)
    @rule(worker=workers, room=st.integers(1, 4), only=st.none() | queues)
    def claim(self, worker, room, only):
        served = set(only or "qr") - self.paused
        ready = [i for i, job in self.jobs.items() if job.state == "ready" and job.queue in served]
        claims = self.peers[worker].claim(room, queues=only)
        assert ids(claims) == sorted(ready, key=lambda i: (-self.jobs[i].priority, i))[:room]
        for claim in claims:
            job = self.jobs[claim.id]
            job.state, job.claim, job.worker = "running", claim, worker
            job.attempts += 1
            assert claim.attempt == job.attempts
        self.claims = claims + self.claims

    @precondition(lambda self: self.claims)
    @rule(batch=st.lists(endings, min_size=1, max_size=4))
    def settle(self, batch):
        """Any claim that was ever made, so that void tokens come up too."""
        chosen = {(c := self.claims[n % len(self.claims)]).id: (c, *rest) for n, *rest in batch}
        outcomes, refused, dead_ids = [], set(), set()
        for claim, verdict, wait in chosen.values():
            fields = {"keep": wait} if verdict == "done" else {"delay": wait, "failure": BOOM}
            outcomes.append(outcome(claim, verdict, **fields))
            job = self.jobs.get(claim.id)
            if job is None or job.claim is not claim:
                refused.add(claim.id)
                continue
            job.attempts -= verdict == "released"
            self.stop(job, verdict if verdict in FINISHED else "waiting" if wait else "ready")
            if job.state == "dead":
                dead_ids.add(claim.id)
            elif job.state == "done" and not wait:
                del self.jobs[claim.id]
        result = self.worker.finish_and_claim(outcomes)
        assert (set(result.refused), set(result.dead_ids)) == (refused, dead_ids)

    @precondition(lambda self: self.claims)
    @rule(worker=workers, crashed=st.booleans())
    def lose_a_worker(self, worker, crashed):
        held = [job_id for job_id, job in self.jobs.items() if job.worker == worker]
        seen_at = self.peers[worker].record.heartbeat_at if crashed else None
        assert sorted(self.store.workers.retire(worker, seen_at)[0]) == held
        self.peers[worker] = self.worker.peer(worker)
        for job in map(self.jobs.get, held):
            job.attempts -= not crashed
            self.stop(job, "ready")

    @precondition(lambda self: self.jobs)
    @rule(n=picks)
    def cancel(self, n):
        job_id, job = self.pick(n)
        assert cancel(self.store, [job_id]) == [job_id] * (job.state not in FINISHED)
        if job.state == "running":
            job.cancelling = True
        elif job.state not in FINISHED:
            self.stop(job, "cancelled")

    @precondition(lambda self: self.jobs)
    @rule(n=picks)
    def retry(self, n):
        job_id, job = self.pick(n)
        holder = self.key_holder() if job.keyed and job.state in ("dead", "cancelled") else None
        runs = job.state in ("dead", "cancelled", "waiting") and not holder
        assert retry(self.store, [job_id]) == (
            [job_id] * runs,
            {job_id: holder} if holder else {},
        )
        job.state = "ready" if runs else job.state

    @precondition(lambda self: self.claims)
    @rule(queue=queues)
    def pause_or_resume(self, queue):
        self.paused ^= {queue}
        self.store.jobs.pause_queue(queue, queue in self.paused)

    @precondition(lambda self: self.jobs)
    @rule()
    def pass_two_days(self):
        self.worker.pass_time(2 * DAY)
        self.store.jobs.prune()
        self.jobs = {i: j for i, j in self.jobs.items() if j.state not in ("done", "cancelled")}
        for job in self.jobs.values():
            if job.expiring and job.state != "running":
                self.stop(job, "cancelled")
            elif job.state == "waiting":
                job.state = "ready"

    @invariant()
    def the_store_agrees(self):
        stored = {row.id: (s, row.attempts) for s, row in self.store.reports.jobs(JobFilter(), 999)}
        assert stored == {job_id: (job.state, job.attempts) for job_id, job in self.jobs.items()}
        assert self.worker.counts() == Counter(job.state for job in self.jobs.values())


@every_driver
def test_the_store_follows_the_model(worker, dsn):
    run_state_machine_as_test(
        lambda: Machine(worker, dsn),
        settings=settings(
            max_examples=10,
            stateful_step_count=40,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
