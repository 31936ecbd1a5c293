"""Flow control keeps its promises among all other features, while deploys change the limits.

The model does not predict which job starts. It knows which may, and which must.
"""

import random
from collections import Counter
from contextlib import ExitStack, closing
from contextvars import Context
from dataclasses import dataclass, field

import pytest

import liteq
from liteq._worker import batch, intake
from liteq._worker.calling import run_job
from tests.support.manual_worker import ManualWorker
from tests.support.sql import sql

# The clock moves in whole days and nothing is due near one, so real seconds decide nothing.
DAY = 86400.0
WAIT = 0.5
DEBOUNCE, MAX_WAIT = 0.5, 1.25
SIZE = 3
STARTS_A_DAY = 6
RETRIES = 1
ENDED = ("done", "dead", "cancelled")
PLANS = {"a": 3, "b": 1, "c": 2}
SIDE_TABLES = ("lines", "places", "nudges", "starts", "links", "payloads")

TASKS = {
    "call": {},
    "index": {"unique": "waiting", "unique_key": lambda item: item[0]},
    "search": {"debounce": DEBOUNCE * DAY, "max_wait": MAX_WAIT * DAY},
    "bulk": {"size": SIZE, "max_wait": DAY / 4},
}
TASKS["search"]["unique_key"] = TASKS["index"]["unique_key"]
CALLS = {
    "task": ["call", "call", "index", "search", "bulk", "bulk"],
    "tenant": "aaabc",
    "priority": [0, 0, 1],
    "delay": [0, 0, 0, 0, 1.5],
    "expires": [None, None, None, None, 1.75],
    "parents": [0, 0, 0, 0, 1, 2],
    "regardless": [False, True],
}
ENDINGS = ["return", "return", "return", "raise", "abort", "snooze"]


@dataclass(frozen=True)
class Cap:
    """A limit. Without `running` or `rate`, each tenant has the places of its plan."""

    name: str | None
    by_tenant: bool
    running: int | None = None
    rate: bool = False

    def declared(self):
        key = (lambda item: item[0]) if self.by_tenant else None
        if self.rate:
            return liteq.Limit(rate=f"{STARTS_A_DAY}/20h", key=key, name=self.name)
        return liteq.Limit(self.running or (lambda item: PLANS[item[0]]), key=key, name=self.name)

    def gate(self, job):
        return self, self.name or job.task, self.by_tenant and job.tenant

    def most(self, job):
        return STARTS_A_DAY if self.rate else self.running or PLANS[job.tenant]


def draw_code(draw):
    """One version of the application: each task's limits, and whether it has `fair=`."""
    caps = [
        Cap("api", False, draw.choice([2, 5])),
        Cap("plan", True, draw.choice([None, None, 2])),
        Cap("quota", draw.random() < 0.5, rate=True),
        Cap(None, True, draw.choice([None, 1])),
        Cap(None, False, 4),
    ]
    return {task: (draw.sample(caps, draw.randint(0, 3)), draw.random() < 0.5) for task in TASKS}


@dataclass
class Job:
    task: str
    tenant: str
    edit: int
    enqueued: int
    due: float
    expires: float | None
    parents: set[int]
    regardless: bool
    awaited: set[int] = field(default_factory=set)
    state: str = "queued"
    started: bool = False
    failures: int = 0
    company: int = SIZE  # The most items that its next call may have.
    cancelling: bool = False
    free_since: int | None = None

    @property
    def key(self):
        return (self.task, self.tenant) if "unique_key" in TASKS[self.task] else None


class Machine(ExitStack):
    """Makes each move on a real store and on the model, and compares the two."""

    def __init__(self, dsn, draw):
        super().__init__()
        self.dsn, self.draw, self.today, self.edits = dsn, draw, 0, 0
        self.jobs, self.calls, self.endings = {}, [], {}
        self.starts, self.stops = Counter(), Counter()  # Today's, at each gate.

    def work(self, item):
        return self.work_on_all([item])[0]

    def work_on_all(self, items):
        ids = [job.id for job in liteq.current_job().items]
        self.given.update(zip(ids, items, strict=True))
        errors = {"raise": ValueError(), "abort": liteq.Abort("no")}
        errors["snooze"] = liteq.Snooze(WAIT * DAY)
        results = [errors.get(self.endings[job_id]) for job_id in ids]
        if self.call_raises or (self.jobs[ids[0]].task != "bulk" and results[0]):
            raise ValueError if self.call_raises else results[0]
        return results

    def start(self):
        self.code, self.app = draw_code(self.draw), liteq.App(self.dsn, keep=1.5 * DAY)
        print(*self.code.items(), sep="\n")  # Shown with a failure.
        self.enter_context(closing(self.app))
        self.tasks = {}
        for task, (caps, fair) in self.code.items():
            options = TASKS[task] | {"name": task, "retries": RETRIES, "backoff": WAIT * DAY}
            options["limit"] = [cap.declared() for cap in caps]
            options["fair"] = (lambda item: item[0]) if fair else None
            if task == "bulk":
                self.tasks[task] = self.app.batched(**options)(self.work_on_all)
            else:
                self.tasks[task] = self.app.task(lambda item: self.work(item), **options)
        self.worker = ManualWorker(self.app)
        self.worker.move_clock(self.today * DAY)
        self.worker.review()

    @property
    def running(self):
        return [job_id for call in self.calls for job_id in call.item_ids]

    def gates(self, job):
        return [(cap, cap.gate(job)) for cap in self.code[job.task][0]]

    def with_key(self, key):
        jobs = self.jobs.items()
        return {i: job for i, job in jobs if key and job.key == key and job.state not in ENDED}

    def is_free(self, job_id):
        """Does it wait for nothing but a limit, its batch or a worker?"""
        job = self.jobs[job_id]
        follows = not job.started and any(j.started for j in self.with_key(job.key).values())
        return job.state == "queued" and job.due <= self.today and not (job.awaited or follows)

    def stop(self, job, state):
        job.state, job.cancelling = "cancelled" if job.cancelling else state, False
        self.stops.update(gate for _, gate in self.gates(job))

    def add(self):
        call = {option: self.draw.choice(values) for option, values in CALLS.items()}
        parents = set(self.draw.choices(list(self.jobs)[-10:], k=call["parents"] * bool(self.jobs)))
        self.edits += 1
        due, expires = self.today + call["delay"], call["expires"] and self.today + call["expires"]
        facts = call["task"], call["tenant"], self.edits, self.today, due, expires
        new = Job(*facts, parents, call["regardless"], set(parents))
        task = self.tasks[new.task].using(
            priority=call["priority"],
            delay=call["delay"] * DAY,
            expires=call["expires"] and call["expires"] * DAY,
            after=parents,
            regardless=new.regardless,
        )
        made = task.enqueue([new.tenant, new.edit, "x" * self.draw.choice([0, 0, 5000])])
        waiting = [i for i, job in self.with_key(new.key).items() if not job.started]
        assert waiting == [made.id] * made.duplicate, "it joined the wrong job, or none"
        job = self.jobs.setdefault(made.id, new)
        if job.task == "search":
            start = max(due, min(self.today + DEBOUNCE, job.enqueued + MAX_WAIT))
            job.edit, job.expires = new.edit, expires
            job.due = start if start > self.today else job.due
        elif job.task == "index":
            job.expires = job.expires and expires and max(job.expires, expires)

    # The moves.

    def enqueue(self):
        for _ in range(self.draw.randint(3, 9)):
            self.add()

    def crash(self):
        self.worker.crash()
        for job in map(self.jobs.get, self.running):
            self.stop(job, "queued")
        self.calls, self.worker = [], ManualWorker(self.app)

    def deploy(self):
        self.crash()
        self.worker.crash()
        self.pass_a_day()  # Which of the old starts count at the new limits is not modelled.
        self.start()

    def take(self, room):
        """As `Dispatcher` does, until the slots are full or nothing can be claimed."""
        worker, calls = self.worker, []
        for _ in range(200):
            worker.advance()
            claims = worker.claim(room - len(calls), batches=batch.batchings(worker.core))
            if not claims:
                return calls
            admitted = [intake.admit(worker.core, claim, worker.router) for claim in claims]
            calls += batch.grouped([job for job, objection in admitted if not objection])
            assert len(calls) <= room, "more is claimed than the slots can start"
            worker.finish_and_claim(objection for _, objection in admitted if objection)
            for claim in claims:  # Even one that was handed back, to be put under new limits.
                self.jobs[claim.id].started = True
        raise AssertionError("the same jobs were claimed and handed back without end")

    def claim(self, room=None):
        room = room or self.draw.choice([1, 2, 99, 99])
        free = set(filter(self.is_free, self.jobs))
        self.calls += (calls := self.take(room))
        for call in calls:
            for job_id in call.item_ids:
                assert job_id in free, f"job {job_id} may not start"
                job = self.jobs[job_id]
                assert len(call.item_ids) <= job.company
                job.state, job.expires = "running", None
                self.starts.update(gate for _, gate in self.gates(job))
        running = [self.jobs[job_id] for job_id in self.running]
        keys = [job.key for job in running if job.key]
        assert len(keys) == len(set(keys)), "two with one key run at once"
        taken = Counter(gate for job in running for _, gate in self.gates(job))
        for job in running:
            for cap, gate in self.gates(job):
                assert (self.starts if cap.rate else taken)[gate] <= cap.most(job), gate
        if len(calls) < room:
            self.check_that_nothing_could_start(taken)

    def check_that_nothing_could_start(self, taken):
        gathering = {info.id: self.jobs[info.id] for info in self.app.admin.jobs(state="ready")}
        assert len(gathering) < SIZE
        for job_id, job in gathering.items():
            assert (job.task, job.free_since) == ("bulk", self.today), f"{job_id} is due: {job}"
        ready = Counter(gate for job in gathering.values() for _, gate in self.gates(job))
        # The clock jumps, so a job that ends seems to have started on that day.
        used = {False: taken + ready, True: self.starts + self.stops + ready}
        for job_id in filter(self.is_free, self.jobs.keys() - gathering):
            job = self.jobs[job_id]
            full = any(used[cap.rate][gate] >= cap.most(job) for cap, gate in self.gates(job))
            assert full, f"job {job_id} is stranded"

    def finish(self):
        for call in self.draw.sample(self.calls, min(len(self.calls), 4)):
            endings = {job_id: self.draw.choice(ENDINGS) for job_id in call.item_ids}
            self.end(call, endings, raises=self.draw.random() < 0.2)

    def end(self, call, endings, raises=False):
        self.endings, self.call_raises, self.given = endings, raises, {}
        self.calls.remove(call)
        outcome = Context().run(run_job, call)
        outcomes = call.outcomes(outcome) if isinstance(call, batch.Batch) else [outcome]
        assert self.worker.finish_and_claim(outcomes).refused == []
        for job_id, ending in endings.items():
            job = self.jobs[job_id]
            assert self.given[job_id][:2] == [job.tenant, job.edit], "an update is lost"
            if raises and len(endings) > 1:
                job.company, ending = (len(endings) + 1) // 2, "halved"
            elif raises:
                ending = "raise"
            job.due = self.today + WAIT
            job.failures += ending == "raise"
            dies = ending == "abort" or job.failures > RETRIES
            self.stop(job, "done" if ending == "return" else "dead" if dies else "queued")

    def cancel(self):
        job = self.jobs[job_id := self.draw.choice([*self.running, *list(self.jobs)[-10:]])]
        assert self.app.job(job_id).cancel() == (job.state not in ENDED)
        job.cancelling = job.state == "running"
        job.state = "cancelled" if job.state == "queued" else job.state

    def retry(self):
        failed = [job_id for job_id, job in self.jobs.items() if job.state in ("dead", "cancelled")]
        if not failed:
            return
        job = self.jobs[job_id := self.draw.choice(failed)]
        if self.with_key(job.key):
            with pytest.raises(liteq.ConfigError, match="unique key"):
                self.app.job(job_id).retry()
            return
        assert self.app.job(job_id).retry()
        job.state, job.failures, job.due, job.expires = "queued", 0, self.today, None
        job.awaited = set(job.parents)
        # It comes back with the limits that it had, which a worker's next review replaces.
        self.worker.advance()
        self.worker.review()

    def pass_a_day(self):
        self.today += 1
        self.worker.move_clock(DAY)
        self.starts, self.stops = Counter(), Counter()
        for job in self.jobs.values():
            if job.state == "queued" and job.expires and job.expires < self.today:
                job.state = "cancelled"

    def prune(self):
        self.worker.prune()
        kept = {info.id for info in self.app.admin.jobs(limit=9999)}
        for job_id in self.jobs.keys() - kept:
            assert self.jobs.pop(job_id).state in ("done", "cancelled")

    def run_all(self):
        while any(job.state not in ENDED for job in self.jobs.values()):
            self.claim(999)
            if not self.calls:
                self.pass_a_day()
            for call in list(self.calls):
                self.end(call, dict.fromkeys(call.item_ids, "return"))
            self.compare()

    def compare(self):
        self.worker.advance()
        for job_id, job in self.jobs.items():  # Parents come first.
            states = {p: self.jobs[p].state if p in self.jobs else "cancelled" for p in job.awaited}
            ended = {parent for parent, state in states.items() if state in ENDED}
            job.awaited -= ended
            broken = any(states[parent] != "done" for parent in ended)
            if broken and job.state == "queued" and not job.regardless:
                job.state = "cancelled"
            if not self.is_free(job_id):
                job.free_since = None
            elif job.free_since is None:
                job.free_since = self.today
        stored = {
            info.id: "queued" if info.state in ("waiting", "ready") else info.state
            for info in self.app.admin.jobs(limit=9999)
        }
        assert stored == {job_id: job.state for job_id, job in self.jobs.items()}


@pytest.mark.parametrize("seed", range(2))
def test_flow_control_follows_the_model(dsn, seed):
    draw = random.Random(seed)
    with Machine(dsn, draw) as machine:
        moves = [machine.cancel, machine.retry, machine.crash, machine.prune]
        moves += [machine.enqueue, machine.pass_a_day] * 2 + [machine.claim, machine.finish] * 5
        machine.start()
        for _ in range(5):
            for move in (machine.enqueue, machine.deploy, *draw.sample(moves, len(moves))):
                print(move.__name__)
                move()
                machine.compare()
        machine.run_all()
        for _ in range(5):  # A job stays for as long as its dependants do.
            machine.app.admin.purge(state="dead")
            machine.worker.pass_time(100 * DAY)
            machine.worker.prune()
        left = {table: sql(dsn, f"SELECT * FROM liteq_{table}") for table in ("jobs", *SIDE_TABLES)}
        assert {table: rows for table, rows in left.items() if rows} == {}
