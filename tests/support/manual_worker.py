"""A worker that a test drives by hand, on a real store, so that it decides every interleaving."""

import os
from contextvars import Context

from liteq._model.job import ClaimFilter, Outcome
from liteq._model.reports import JobFilter
from liteq._model.stored import Declaration, Failure, NewJob
from liteq._model.worker import WorkerRecord
from liteq._store.lanes import ClaimRequest
from liteq._store.sql import commands
from liteq._worker import intake
from liteq._worker.calling import run_job
from liteq._worker.gate_review import GateReview
from liteq._worker.routing import Router, limit_digests

BOOM = Failure("ValueError", "boom", "Traceback: boom")
# The tasks of jobs that a test adds as bare rows. No function stands behind them.
BARE_TASKS = ("t", "u")


class ManualWorker:
    """Owns one registration in the app's store, and does nothing until it is told to.

    `take`, `run` and `drain` call the app's tasks, so declare those first. `add`, `claim`, `start`
    and `end` deal in bare rows, whose outcomes the test makes up.
    """

    def __init__(self, app, worker_id=None, slot=None):
        self.app, self.core, self.store = app, app._core, app._core.store
        self.id = worker_id or os.urandom(7).hex()
        record = WorkerRecord(self.id, slot, 0.0, 0.0, 3600.0, False)
        tasks, limits = sorted(self.core.definitions), limit_digests(self.core)
        declaration = Declaration("host", 1, 10, None, tasks, [], limits)
        self.record = self.store.workers.register(record, declaration)
        self.router = Router()
        self.gate_review = GateReview(self.core, self.store, self.id, self.router)

    def peer(self, worker_id=None, slot=None):
        return ManualWorker(self.app, worker_id, slot)

    def crash(self):
        """Be retired as a peer would retire a dead worker. Returns the jobs taken and the dead."""
        return self.store.workers.retire(self.id, self.record.heartbeat_at)

    def add(self, *args, **fields):
        return self.store.jobs.enqueue([new_job(*args, **fields)]).ids[0]

    def add_many(self, count, **fields):
        return self.store.jobs.enqueue([new_job(**fields)] * count).ids

    def finish_and_claim(self, outcomes=(), room=0, tasks=None, queues=None, pins=None, **request):
        claim_filter = ClaimFilter(
            self.id,
            frozenset((*self.core.definitions, *BARE_TASKS) if tasks is None else tasks),
            queues and frozenset(queues),
            frozenset((0, self.record.slot) if pins is None else pins),
        )
        return self.store.jobs.finish_and_claim(
            list(outcomes), ClaimRequest(claim_filter, room, **request)
        )

    def claim(self, room=1, **request):
        return self.finish_and_claim(room=room, **request).claims

    def start(self, *args, **fields):
        """Add a job and claim it."""
        job_id = self.add(*args, **fields)
        [claim] = self.claim()
        assert claim.id == job_id
        return claim

    def end(self, claim, verdict="done", **fields):
        return self.finish_and_claim([outcome(claim, verdict, **fields)])

    def take(self, room=1000):
        """Claim the jobs that may start now, and leave them running."""
        started = []
        for _ in range(200):
            self.advance()
            claims = self.finish_and_claim(room=room - len(started)).claims
            if not claims:
                return started
            admitted = [intake.admit(self.core, claim, self.router) for claim in claims]
            started += [job for job, objection in admitted if objection is None]
            self.finish_and_claim(objection for _, objection in admitted if objection)
        raise AssertionError("the same jobs were claimed and handed back without end")

    def run(self, *jobs):
        """Run these claimed jobs, and store how they end."""
        return self.finish_and_claim([Context().run(run_job, job) for job in jobs])

    def drain(self):
        """Run all that can run. Returns the ids of each round."""
        rounds = []
        while jobs := self.take():
            self.run(*jobs)
            rounds.append(ids(jobs))
        return rounds

    def move_clock(self, seconds):
        self.store.database.clock_offset += seconds

    def advance(self):
        """Do all that is due. A store that always finds more would make a real worker spin."""
        for _ in range(200):
            if not self.store.jobs.advance():
                return
        raise AssertionError("advance never ran out of work")

    def pass_time(self, seconds):
        self.move_clock(seconds)
        self.advance()

    def review(self):
        """Do as a worker does when it starts or its peers change. Returns the number of passes."""
        self.gate_review.note_roster()
        for passes in range(1, 200):
            self.gate_review.make_pass()
            while self.gate_review._pass:  # It is waiting for key functions.
                self.gate_review.make_pass()
            if not self.gate_review.busy:
                return passes
        raise AssertionError("the review of the gates never ended")

    def prune(self):
        while self.store.jobs.prune():
            pass

    def row(self, job_id):
        [(_, row)] = self.store.reports.jobs(JobFilter(ids=(job_id,)), 1, bodies=True)
        return row

    def state(self, job_id):
        found = self.store.reports.jobs(JobFilter(ids=(job_id,)), 1)
        return found[0][0] if found else None

    def counts(self):
        return {state: count for state, count in self.store.reports.counts().items() if count}


def cancel(store, job_ids):
    return store.jobs.change("cancel", JobFilter(ids=tuple(job_ids)))


def purge(store, job_ids):
    return store.jobs.change("purge", JobFilter(ids=tuple(job_ids)))


def retry(store, job_ids):
    """The jobs that will run, and for each refused one the holder of its key."""
    return store.database.write(commands.retry, job_ids, store.renamed)


def new_job(task="t", queue="q", priority=0, payload="[]", **fields):
    simple = fields.keys() <= {"pin", "extras"} and not getattr(fields.get("extras"), "parents", ())
    return NewJob(task, queue, priority, payload, simple=simple, **fields)


def outcome(claim, verdict="done", **fields):
    fields.setdefault("keep", 1000.0)
    slow = fields.keys() & {"failure", "progress"}
    fields.setdefault("result_only", verdict == "done" and not slow)
    return Outcome(claim.id, claim.token, verdict, **fields)


def ids(rows):
    return [row.id for row in rows]


def text(stored):
    return stored.decode() if isinstance(stored, bytes) else stored


def states(*jobs):
    return [job.info().state for job in jobs]
