"""Jobs that combine features follow a simple model, while deploys change their tasks' code.

A seed draws the moves, and not Hypothesis, whose short runs seldom have a backlog meet a rename.
"""

import random
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

import pytest

import liteq
from tests.support.manual_worker import ManualWorker

# The clock moves in whole days and nothing is due near one, so real seconds decide nothing.
DAY = 86400.0
WAIT = 0.5
RETRIES = 1
ENDED = ("done", "dead", "cancelled")

CALLS = {
    "task": ["send", "send", "send", "log"],
    "account": "aaab",
    "priority": [0, 1],
    "unique": [False, False, True],
    "delay": [0, 0, 0, 0.5, 1.5],
    "expires": [None, None, None, 0.75, 1.75],
    "parents": [0, 0, 0, 1, 2],
    "regardless": [False, True],
}
ENDINGS = ["return", "return", "raise", "raise", "abort", "snooze"]


@dataclass(frozen=True)
class Code:
    """One version of an application with the tasks `send`, which gets renamed, and `log`."""

    renames: int = 0
    running: int | None = 1
    limit_name: str | None = None

    def names(self, task):
        return [f"send.{n}" for n in range(self.renames + 1)] if task == "send" else [task]

    def places(self, job):
        """What the jobs that share a limit's places have in common."""
        return self.limit_name or job.task, job.account


CHANGES = [
    lambda code: replace(code, renames=code.renames + 1),
    lambda code: replace(code, limit_name=None if code.limit_name else "smtp"),
    lambda code: replace(code, running=3 if code.running == 1 else 1),
    lambda code: replace(code, running=None),
    lambda code: replace(code, running=2, renames=code.renames + 1),
]


@dataclass
class Job:
    task: str
    account: str
    unique: bool
    due: float
    expires: float | None
    parents: set[int]
    regardless: bool
    awaited: set[int] = field(default_factory=set)
    state: str = "queued"
    attempts: int = 0
    failures: int = 0
    stepped: bool = False
    cancelling: bool = False
    under_old_limit: bool = False  # Older code has enqueued it since the last deploy.


class Machine(ExitStack):
    """Makes each move on a real store and on the model, and compares the two."""

    def __init__(self, dsn, draw):
        super().__init__()
        self.dsn, self.draw, self.today, self.versions = dsn, draw, 0, []
        self.jobs, self.running, self.endings, self.steps = {}, {}, {}, Counter()

    def work(self, account):
        job = liteq.current_job()
        job.step("only", self.steps.update, [job.id])
        match self.endings[job.id]:
            case "raise":
                raise ValueError
            case "abort":
                raise liteq.Abort("no")
            case "snooze":
                raise liteq.Snooze(WAIT * DAY)

    def start(self, code):
        print(code)  # Shown with a failure.
        self.code, self.app = code, liteq.App(self.dsn, keep=1000 * DAY)
        self.enter_context(closing(self.app))
        for task in ("send", "log"):
            *aliases, name = code.names(task)
            limit = code.running and liteq.Limit(
                code.running, key=lambda account: account, name=code.limit_name
            )
            options = {"limit": limit, "retries": RETRIES, "backoff": WAIT * DAY}
            self.app.task(lambda account: self.work(account), name=name, aliases=aliases, **options)
        self.worker = ManualWorker(self.app)
        self.worker.move_clock(self.today * DAY)
        self.worker.review()
        self.versions.append((self.app, code, self.worker))

    def key_holder(self, task):
        keyed = ((i, job) for i, job in self.jobs.items() if job.unique and job.task == task)
        return next((i for i, job in keyed if job.state not in ENDED), None)

    def stop(self, job, state):
        job.state, job.cancelling = "cancelled" if job.cancelling else state, False

    def add(self, app, code):
        call = {option: self.draw.choice(values) for option, values in CALLS.items()}
        # Older code cannot know the names that came later, and so cannot see their keys.
        call["unique"] &= code.renames == self.code.renames
        parents = set(self.draw.choices(list(self.jobs)[-10:], k=call["parents"] * bool(self.jobs)))
        task = app.ref(code.names(call["task"])[-1]).using(
            priority=call["priority"],
            unique_key="k" if call["unique"] else None,
            delay=call["delay"] * DAY,
            expires=call["expires"] and call["expires"] * DAY,
            after=parents,
            regardless=call["regardless"],
        )
        made = task.enqueue(call["account"])
        holder = self.key_holder(call["task"]) if call["unique"] else None
        assert (made.id if made.duplicate else None) == holder, "a unique key is doubled"
        if not holder:
            times = self.today + call["delay"], call["expires"] and self.today + call["expires"]
            facts = call["task"], call["account"], call["unique"], *times
            job = self.jobs[made.id] = Job(*facts, parents, call["regardless"], set(parents))
            job.under_old_limit = bool(code.running) and code is not self.code

    # The moves.

    def enqueue(self):
        for _ in range(self.draw.randint(3, 8)):
            self.add(self.app, self.code)

    def enqueue_from_older_code(self):
        app, code, _ = self.draw.choice(self.versions)
        self.add(app, code)

    def deploy(self, change):
        self.worker.crash()
        for job in map(self.jobs.get, self.running):
            self.stop(job, "queued")
        self.running = {}
        self.start(change(self.code))
        for job in self.jobs.values():
            job.under_old_limit = False

    def claim(self, room=None):
        room = room or self.draw.choice([1, 2, 99, 99])
        free = {
            job_id: job
            for job_id, job in self.jobs.items()
            if job.state == "queued" and job.due <= self.today and not job.awaited
        }
        claimed = self.worker.take(room)
        for current in claimed:
            assert current.id in free, f"job {current.id} may not start"
            job, self.running[current.id] = free.pop(current.id), current
            job.state, job.attempts, job.expires = "running", job.attempts + 1, None

        most = self.code.running
        taken = Counter(self.code.places(self.jobs[job_id]) for job_id in self.running)
        assert not most or max(taken.values(), default=0) <= most, "a limit is exceeded"
        if len(claimed) < room:
            for job_id, job in free.items():
                full = taken[self.code.places(job)] == most
                # Where our code has no limit, a producer's is obeyed, as it may be the newer one.
                held_by_producer = not most and job.under_old_limit and taken
                assert full or held_by_producer, f"job {job_id} is stranded"

    def finish(self):
        some = self.draw.sample(list(self.running), min(len(self.running), 3))
        self.end({job_id: self.draw.choice(ENDINGS) for job_id in some})

    def end(self, endings):
        self.endings = endings
        self.worker.run(*map(self.running.pop, endings))
        for job_id, ending in endings.items():
            job = self.jobs[job_id]
            job.stepped, job.due = True, self.today + WAIT
            job.failures += ending == "raise"
            job.attempts -= ending == "snooze"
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
        if job.unique and self.key_holder(job.task):
            with pytest.raises(liteq.ConfigError, match="unique key"):
                self.app.job(job_id).retry()
            return
        assert self.app.job(job_id).retry()
        job.state, job.failures, job.due, job.expires = "queued", 0, self.today, None
        job.awaited = set(job.parents)
        # It comes back with the limit that it had, which a worker's next review replaces.
        self.worker.advance()
        self.worker.review()

    def pass_a_day(self):
        self.today += 1
        for _, _, worker in self.versions:
            worker.move_clock(DAY)
        for job in self.jobs.values():
            if job.state == "queued" and job.expires and job.expires < self.today:
                job.state = "cancelled"

    def run_all_that_can_run(self):
        while True:
            self.claim(999)
            if not self.running:
                return
            self.end(dict.fromkeys(self.running, "return"))
            self.compare()

    def compare(self):
        self.worker.advance()
        for job in self.jobs.values():  # Parents come first.
            ended = {parent for parent in job.awaited if self.jobs[parent].state in ENDED}
            job.awaited -= ended
            broken = any(self.jobs[parent].state != "done" for parent in ended)
            if broken and job.state == "queued" and not job.regardless:
                job.state = "cancelled"

        stored = {
            info.id: ("queued" if info.state in ("waiting", "ready") else info.state, info.attempts)
            for info in self.app.admin.jobs(limit=9999)
        }
        assert stored == {job_id: (job.state, job.attempts) for job_id, job in self.jobs.items()}
        assert self.steps == {job_id: 1 for job_id, job in self.jobs.items() if job.stepped}


@pytest.mark.parametrize("seed", range(3))
def test_deploys_follow_the_model(dsn, seed):
    draw = random.Random(seed)
    with Machine(dsn, draw) as machine:
        moves = [machine.enqueue_from_older_code, machine.cancel, machine.retry, machine.pass_a_day]
        moves += [machine.enqueue, *[machine.claim, machine.finish] * 3]
        machine.start(Code())
        for change in draw.sample(CHANGES * 2, 2 * len(CHANGES)):
            machine.enqueue()
            machine.compare()
            machine.deploy(change)
            machine.compare()
            for move in draw.sample(moves, len(moves)):
                move()
                machine.compare()
        for move in (machine.pass_a_day, machine.pass_a_day, machine.run_all_that_can_run):
            move()
            machine.compare()
        assert {job.state for job in machine.jobs.values()} == set(ENDED)
