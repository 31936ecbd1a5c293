"""Whatever befalls workflows, each step runs once, no signal is lost, and all can still finish."""

from collections import Counter
from contextvars import Context
from functools import partial
from itertools import count

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import liteq
from liteq._model.job import FINISHED
from liteq._model.reports import JobFilter
from liteq._worker.calling import run_job
from tests.support.manual_worker import ManualWorker
from tests.support.sql import sql

DAY = 86400.0
TABLES = ("jobs", "dead_jobs", "links", "nudges", "steps", "waits", "signals", "children")

# A program is a list of actions. One that is a list of programs is a gather.
actions = st.sampled_from(["step", "sleep", "receive", "receive in time", "fail"])
programs = st.recursive(
    st.lists(actions, max_size=2),
    lambda inner: st.lists(actions | st.lists(inner, min_size=1, max_size=2), max_size=3),
    max_leaves=4,
)
picks = st.integers(0, 30)


class Machine(RuleBasedStateMachine):
    def __init__(self, dsn):
        super().__init__()
        self.app = liteq.App(dsn)
        self.app.counts()
        sql(dsn, "; ".join(f"DELETE FROM liteq_{table}" for table in (*TABLES, "workers")))
        task = partial(self.app.task, lambda *call: self.interpret(*call), retries=0)
        self.flow, self.root = task(name="flow"), task(name="root", keep=9999 * DAY)
        self.worker = ManualWorker(self.app)
        self.roots, self.taken, self.ran = {}, [], []
        self.broken = True
        self.values = count(1)
        self.effects = Counter()  # By the path of a step.
        self.ids = {}  # By the path of a job.
        self.sent = {}  # By a job's id.
        self.answers = {}  # By the path of an action, what it gave the first time.
        self.slept_at = {}

    def interpret(self, path, program):
        job, heard, now = liteq.current_job(), [], self.worker.store.now
        assert self.ids.setdefault(path, job.id) == job.id, "a child was enqueued twice"
        for at, action in enumerate(program):
            here, answer = f"{path}/{at}", None
            if action == "step":
                job.step(here, self.effects.update, [here])
            elif action == "sleep":
                began = self.slept_at.setdefault(here, now())
                job.sleep("nap", DAY / 2)
                assert now() >= began + DAY / 2
            elif action == "fail":
                if self.broken and here not in self.answers:
                    raise KeyError(here)
            elif isinstance(action, str):
                try:
                    answer = job.receive("go", timeout=None if action == "receive" else DAY / 2)
                    heard.append(answer)
                    assert heard == self.sent[job.id][: len(heard)]
                except liteq.SignalTimeout:
                    assert action == "receive in time"
            else:
                paths = [f"{here}.{n}" for n in range(len(action))]
                assert job.gather(here, map(self.flow.prepare, paths, action)) == paths
            assert self.answers.setdefault(here, answer) == answer
        return path

    def jobs(self):
        return {
            row.id: (state, row) for state, row in self.worker.store.reports.jobs(JobFilter(), 999)
        }

    def pick(self, n):
        ids = sorted(self.jobs())
        return self.app.job(ids[n % len(ids)])

    def send(self, job):
        finished = job.info().state in FINISHED
        value = next(self.values)
        assert job.signal("go", value) != finished
        if not finished:
            self.sent.setdefault(job.id, []).append(value)

    @initialize(first=st.lists(programs, min_size=1, max_size=2))
    def start(self, first):
        self.enqueue([first, "receive"])
        self.enqueue(["receive", [["step"]], [["fail"], ["sleep"]]])
        self.enqueue([[["step"]], "receive in time"])

    @rule(program=programs)
    def enqueue(self, program):
        path = str(len(self.roots))
        self.roots[path] = self.root.enqueue(path, program)

    @rule(room=st.integers(1, 3))
    def claim(self, room):
        self.taken += self.worker.take(room)

    @precondition(lambda self: self.taken)
    @rule()
    def run_a_job(self):
        self.ran.append(Context().run(run_job, self.taken.pop(0)))

    @precondition(lambda self: self.ran)
    @rule()
    def store_an_outcome(self):
        self.worker.finish_and_claim([self.ran.pop(0)])

    @rule(meanwhile=st.sampled_from(["a signal", "other jobs", "both"]))
    def race_with_each_wait(self, meanwhile):
        """What ends a wait comes after the job has reached it, and before the job is put aside."""
        for attempt in self.worker.take():
            outcome = Context().run(run_job, attempt)
            if meanwhile != "other jobs":
                self.send(self.app.job(attempt.id))
            if meanwhile != "a signal":
                self.worker.drain()
            self.worker.finish_and_claim([outcome])
        self.do_all_that_can_be_done()

    @rule()
    def crash(self):
        """Outcomes that were not stored come later, with void tokens."""
        self.worker.crash()
        self.worker, self.taken = self.worker.peer(), []

    @rule(n=picks)
    def signal(self, n):
        self.send(self.pick(n))

    @rule(n=picks)
    def cancel(self, n):
        job = self.pick(n)
        if job.cancel():
            assert job.info().children.keys() <= {*FINISHED, "running"}

    @rule(n=picks)
    def retry(self, n):
        self.pick(n).retry()

    @rule()
    def pass_two_days(self):
        self.worker.pass_time(2 * DAY)
        self.worker.prune()

    @rule()
    def do_all_that_can_be_done(self):
        """Then whatever waits has a reason to."""
        self.worker.finish_and_claim(self.ran)
        self.worker.run(*self.taken)
        self.ran, self.taken = [], []
        self.worker.drain()
        waits = self.worker.store.waits
        for job_id, (state, row) in self.jobs().items():
            if state not in FINISHED:
                wait = waits.current(job_id)
                assert wait.until is None or wait.until > self.worker.store.now()
                assert wait.kind != "receive" or not waits.pending_signals(job_id)
                assert wait.kind != "gather" or "waiting" in row.children

    @invariant()
    def no_step_is_repeated_and_no_job_has_met_a_surprise(self):
        assert set(self.effects.values()) <= {1}
        for info in self.app.admin.jobs(limit=999):
            for failure in info.errors:
                expected = ("KeyError", "JobFailed", "JobCancelled", "WorkerCrashed")
                assert failure.type in expected, failure.traceback

    def teardown(self):
        self.broken = False
        try:
            for _ in range(60):
                self.do_all_that_can_be_done()
                self.no_step_is_repeated_and_no_job_has_met_a_surprise()
                if not [
                    root.retry() for root in self.roots.values() if root.info().state != "done"
                ]:
                    break
                for job_id, (state, _) in self.jobs().items():
                    if state == "waiting":
                        self.send(self.app.job(job_id))
                self.pass_two_days()
            assert [root.result(0) for root in self.roots.values()] == list(self.roots)
        finally:
            self.app.close()


def test_workflows_follow_the_model(dsn):
    run_state_machine_as_test(
        lambda: Machine(dsn),
        settings=settings(
            max_examples=8,
            stateful_step_count=40,
            phases=[Phase.generate],
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
