"""Proves the promises from the ledger and the store's final rows, or says which are broken."""

import itertools
import math
import re
import statistics
import sys
from bisect import bisect
from collections import Counter, defaultdict

import msgspec

from tests.campaign import flows, releases, work
from tests.campaign.actors import STALE_AFTER
from tests.campaign.flow_checks import FlowChecks

_WAITING = ("blocked", "delayed", "held", "ready")
# These wait for the store, and a thread that waits cannot heed a call to stop.
_CALL_THE_STORE = ("child", "stepper", "forker", "approval", "tree", "mixed")
_INTERVALS = work.INTERVALS | flows.STORED


class Run(msgspec.Struct, gc=False):
    """One start of a job. Positions are line numbers in the ledger."""

    job: int
    claim: int
    worker: int
    task: str
    planned: float
    key: int | None
    release: int
    attempt: int
    at: float
    start: int
    end: float = math.inf
    how: str | None = None


class Checker:
    def __init__(self, events, rows):
        self.rows = rows  # {id: (state, result or error type or reason, crashes, task)}
        self.acknowledged = {}
        self.runs = defaultdict(list)
        self.damaged = set()
        self.brought_forward = set()
        self.parents = {}
        self.steps = defaultdict(list)
        self.ended_at = {}  # Where each process was killed or told to stop.
        self.freezes = defaultdict(list)
        self.cancels = {}  # Where each job's cancellation was first asked for.
        self.cancelled = set()
        self.keyed = defaultdict(list)  # {(task, unique key): [(where it was enqueued, job)]}
        self.figures = Counter()
        self.deploys = []  # Where each began.
        self.outages = defaultdict(list)  # As `freezes`. Those of every worker are under None.
        self.rewound = defaultdict(list)  # {job: where a standby that had it unfinished took over}
        self.announced = set()
        self.flows = FlowChecks(self)
        self._killed_at = {}
        self._told_to_end_at = {}
        self._first_runs = {}  # By worker.
        self._twice = []
        for position, (event, _, at, claim, *facts) in enumerate(events):
            self.read(position, event, at, claim, facts)
        for runs in self.runs.values():
            runs.sort(key=lambda run: run.claim)

    def read(self, position, event, at, claim, facts):
        match event, facts:
            case "start", [job, worker, task, *rest]:
                run = Run(job, claim, worker, sys.intern(task), *rest, at, position)
                self.runs[job].append(run)
                self._first_runs.setdefault(worker, run)
            case "end", [job, worker, how]:
                run = next(r for r in self.runs[job] if (r.claim, r.worker) == (claim, worker))
                run.end, run.how = position, run.how or sys.intern(how)
            case "waits", [job]:
                next(r for r in self.runs[job] if r.claim == claim).how = "waited"
            case "ack", [ids, task]:
                # Only a unique job may be acknowledged twice.
                self._twice += [id for id in ids if id in self.acknowledged and task != "slow"]
                self.acknowledged.update(dict.fromkeys(ids, task))
            case "killed" | "stopped", [victim]:
                self.ended_at[victim], self._told_to_end_at[victim] = position, at
                if event == "killed":
                    self._killed_at[victim] = at
            case "cut off", [victim]:
                self.outages[victim].append([position, math.inf, math.inf])
            case "back", [victim]:
                self.outages[victim][-1][1:] = position, at
            case "rewound", [ids]:
                for job in ids:
                    self.rewound[job].append(position)
            case "announced", [job]:
                self.announced.add(job)
            case "frozen", [victim]:
                self.freezes[victim].append([position, math.inf, math.inf])
            case "thawed", [victim]:
                self.freezes[victim][-1][1:] = position, at
            case "deployed", []:
                self.deploys.append(position)
            case "unique", [job, key, number]:
                # Older code cannot know the names that came later, and so cannot see their keys.
                if (
                    releases.numbered(number).renames
                    == releases.numbered(len(self.deploys)).renames
                ):
                    self.keyed[self.acknowledged[job], key].append((position, job))
            case "joined", [_]:
                self.figures["mixed: enqueues that found their key taken"] += 1
            case "cancelling", [job]:
                self.cancels.setdefault(job, position)
            case "cancelled", [job]:
                self.cancelled.add(job)
            case "damaged", [job]:
                self.damaged.add(job)
                self.brought_forward.add(job)
            case "brought forward", [job]:
                self.brought_forward.add(job)
            case "parents", [job, parents]:
                self.parents[job] = parents
            case "step" | "stepped", [job]:
                self.steps[job].append((event, claim))
            case _:
                self.flows.read(position, event, at, claim, facts)

    def objections(self):
        checks = [self.lost, self.stranded, self.repeats, self.stale, self.ticks]
        checks += [self.limits, self.unique, self.order, self.overlaps, self.unannounced]
        checks += self.flows.checks()
        return {check.__name__: found for check in checks if (found := list(check()))}

    def lost(self):
        yield from (f"id {job} was given to two jobs" for job in self._twice)
        for job, task in self.acknowledged.items():
            state, detail, crashes, stored_task = self.rows.get(job, ("missing", None, 0, task))
            if stored_task != task:
                yield f"job {job} was {task} and is {stored_task}"
            elif why := self._why_ended(job, task, state, detail, crashes):
                self.figures[f"mixed: {why}" if task.startswith("mixed") else why] += 1
            elif state not in _WAITING:
                yield f"job {job} ({task}) is {state}: {detail}"

    def stranded(self):
        for job, (state, _, _, task) in self.rows.items():
            # A tick may fire just as the workers stop.
            if state in _WAITING and task not in _INTERVALS:
                yield f"job {job} ({task}) is still {state}"

    def _why_ended(self, job, task, state, detail, crashes):
        if job in self.cancelled and state != "cancelled":
            return None
        if state == "done" and any(run.how == "returned" for run in self.runs.get(job, ())):
            return "done"
        if state == "dead" and task == "doomed" and detail == "Planned":
            return "dead: always fails"
        if state == "dead" and job in self.flows.poison and detail == "Planned":
            return "dead: a batch's bad item"
        if state == "dead" and detail == "Doomed":
            return "dead: aborts"
        if state == "dead" and job in self.damaged and detail == "UnreadableJob":
            return "dead: damaged"
        if state == "dead" and detail == "WorkerCrashed" and crashes >= 3:
            return "dead: killed three times, the last time alone"
        return self._why_cancelled(job, detail) if state == "cancelled" else None

    def _why_cancelled(self, job, reason):
        if "on request" in reason and job in self.cancels:
            return "cancelled: on request"
        if job in self.runs and job not in self.rewound:
            return None
        if "expired" in reason and self.acknowledged[job].startswith("mixed"):
            return "cancelled: expired"
        parent = re.match(r"its parent, job (\d+)", reason)
        if parent and self.rows.get(int(parent[1]), ["missing"])[0] in ("dead", "cancelled"):
            return "cancelled: a parent is dead or cancelled"
        return None

    def repeats(self):
        for runs in self.runs.values():
            for earlier, later in itertools.pairwise(runs):
                if why := self._why_repeated(earlier, later):
                    self.figures[f"repeat: {why}"] += 1
                else:
                    yield f"{later} followed {earlier} for no reason"

    def _why_repeated(self, earlier, later):
        if earlier.claim == later.claim:
            return None
        if earlier.how == "planned" and earlier.end < later.start:
            return "planned retry or snooze"
        if earlier.how == "waited" and earlier.end < later.start:
            return "resumed after a wait"
        if earlier.how == "store failed" and earlier.end < later.start:
            return "retry after the job's own call to the store failed"
        if self.ended_at.get(earlier.worker, math.inf) < later.start:
            return "worker killed or stopped"
        if self._frozen_during(earlier, later.start):
            return "worker frozen"
        if self._was_rewound(earlier, later.start):
            return "its outcome had not reached the standby"
        if self._cut_off_during(earlier, later.start):
            return "worker cut off from the store"
        return None

    def _frozen_during(self, run, until):
        return _meets(self.freezes.get(run.worker, ()), run, until)

    def _cut_off_during(self, run, until):
        return any(
            _meets(self.outages.get(worker, ()), run, until) for worker in (run.worker, None)
        )

    def _was_rewound(self, run, until):
        return any(run.start < at < until for at in self.rewound.get(run.job, ()))

    def is_calm(self, start, end):
        """Was no worker frozen or cut off between these positions?"""
        spans = itertools.chain(*self.freezes.values(), *self.outages.values())
        return not any(began < end and start < ended for began, ended, _ in spans)

    def overlaps(self):
        """Even a worker that is cut off ends a job's run before another worker begins one."""
        for runs in self.runs.values():
            for earlier, later in itertools.pairwise(runs):
                if not later.start < earlier.end < math.inf:
                    continue
                why = self._why_repeated(earlier, later)
                if not why or ("cut off" in why and not earlier.task.startswith(_CALL_THE_STORE)):
                    yield f"{later} began while {earlier} ran"

    def unannounced(self):
        for job, (state, *_) in self.rows.items():
            if state == "dead" and job not in self.announced:
                yield f"on_dead never heard of job {job}"

    def recovery(self):
        """The median and the most seconds from a kill to its hostage's next start."""
        hostages = (runs for runs in self.runs.values() if runs[0].task == "hostage")
        seconds = [
            runs[1].at - self._killed_at[runs[0].worker]
            for runs in hostages
            if runs[1:] and self._why_repeated(*runs[:2]) == "worker killed or stopped"
        ]
        return (statistics.median(seconds), max(seconds)) if seconds else None

    def stale(self):
        for job, runs in self.runs.items():
            state, result, *_ = self.rows.get(job, ("missing", None))
            if state == "done" and result != f'"{job}/{runs[-1].claim}"':
                yield f"job {job} has the result {result}, and its last claim is {runs[-1].claim}"
            if state == "missing":
                yield f"job {job} ran and is not in the store"

    def ticks(self):
        for name, interval in _INTERVALS.items():
            planned = sorted(runs[0].planned for runs in self.runs.values() if runs[0].task == name)
            self.figures["ticks"] += len(planned)
            if not planned:
                yield f"{name} never fired"
            for first, second in itertools.pairwise(planned):
                if second - first < interval * 0.99:
                    yield f"{name} fired for {first} and again for {second}"

    def limits(self):
        changes, outranked_until = [], self._outranked_until()
        for run in self.sure_runs(lambda task: task == "limited" or task.startswith("mixed")):
            newest = bisect(self.deploys, self.end_of(run))
            if newest == run.release and run.at < outranked_until.get(run.worker, 0):
                newest -= 1
            places, most = _limit_of(run, newest)
            if most < math.inf:
                changes += [
                    (run.start, True, places, most),
                    (self.end_of(run), False, places, most),
                ]
        running = defaultdict(list)
        for position, starts, places, most in sorted(changes):
            (running[places].append if starts else running[places].remove)(most)
            # A lowered number does not stop the jobs that are running.
            if starts and len(running[places]) > max(running[places]):
                yield f"{len(running[places])} jobs of {places} ran at once, at line {position}"
        starts = sorted(run.at for run in self.sure_runs("rated".__eq__))
        for first, last in zip(starts, starts[work.RATE_LIMIT :], strict=False):
            if last - first < work.RATE_WINDOW:
                yield f"{work.RATE_LIMIT + 1} rated jobs started in {last - first:.3f} s at {first}"

    def _outranked_until(self):
        """The newest worker's limits win. Of two that start together, that may be the older code.

        For each worker that began beside such a one, the time by which it knows that it has gone.
        """
        until = {}
        firsts = sorted(self._first_runs.values(), key=lambda run: run.at)
        times = [run.at for run in firsts]
        for run in firsts:
            for other in firsts[bisect(times, run.at - 0.25) : bisect(times, run.at + STALE_AFTER)]:
                if other.release < run.release:
                    gone_at = self._told_to_end_at.get(other.worker, math.inf) + 0.5
                    until[run.worker] = max(gone_at, until.get(run.worker, 0))
        return until

    def unique(self):
        """A job has its key from its enqueue until, at the least, its last start."""
        runs = self.sure_runs(lambda task: task.startswith("mixed"))
        last_start = {run.job: run.start for run in runs}
        for (task, key), jobs in self.keyed.items():
            holder, held_until = None, -1
            for enqueued, job in jobs:
                if enqueued < min(held_until, last_start.get(job, -1)):
                    yield f"jobs {holder} and {job} of {task} both had the key {key}"
                if last_start.get(job, -1) > held_until:
                    holder, held_until = job, last_start[job]

    def sure_runs(self, is_wanted):
        """The runs of some tasks, less those whose claim may have been void."""
        runs = (run for runs in self.runs.values() for run in runs if is_wanted(run.task))
        # A frozen worker's job may be given up for dead, and with it goes its place.
        return [
            run
            for run in runs
            if run.start < (end := self.end_of(run))
            and not self._frozen_during(run, end)
            and not self._was_rewound(run, end)
            and not (run.task.startswith(_CALL_THE_STORE) and self._cut_off_during(run, end))
        ]

    def end_of(self, run):
        """The position up to which the run surely had its claim."""
        if run.how and run is self.runs[run.job][-1] and run.job not in self.cancels:
            return run.end
        # A child process that is killed, for a cancellation or with its worker, writes no end.
        cancelled_at = math.inf if run.how else self.cancels.get(run.job, math.inf)
        return min(run.end, cancelled_at, self.ended_at.get(run.worker, math.inf))

    def order(self):
        for job, runs in self.runs.items():
            if runs[0].at < runs[0].planned - 0.001 and job not in self.brought_forward:
                yield f"job {job} started before its time"
        for job, parents in self.parents.items():
            for parent in parents:
                ends = [run.end for run in self.runs.get(parent, ()) if run.how == "returned"]
                if min(ends, default=math.inf) > self.runs[job][0].start:
                    yield f"job {job} started before its parent {parent} had finished"
        for job, events in self.steps.items():
            if _repeats_a_step(events):
                yield f"job {job} repeated a step that was stored"


def _repeats_a_step(events):
    """A run that thaws may replay what a later run has stored. That proves nothing of before."""
    ran = {claim: at for at, (event, claim) in enumerate(events) if event == "step"}
    return any(
        later > claim and (claim in ran or ran_at > at)
        for at, (event, claim) in enumerate(events)
        if event == "stepped"
        for later, ran_at in ran.items()
    )


def _meets(spans, run, until):
    """Its claim may be from just before such a span, and its start from just after."""
    return any(
        began < until and (run.start < ended or run.at < ended_at + 1)
        for began, ended, ended_at in spans
    )


def _limit_of(run, newest_release):
    """The places that the run shared, and how many of them there could be."""
    if run.task == "limited":
        return (run.task, run.key), work.RUNNING_LIMIT
    own, newest = releases.numbered(run.release), releases.numbered(newest_release)
    numbers = own.running or math.inf, newest.running or math.inf
    # An outdated worker may follow either limit, and two that have different names add up.
    one_name = (own.limit_name or own.renames) == (newest.limit_name or newest.renames)
    return (own.limit_name or run.task, run.key), max(numbers) if one_name else sum(numbers)


def final_rows(connection):
    rows = {}
    live = "SELECT id, stage, result, crashes, task, errors FROM liteq_jobs"
    for job, stage, result, crashes, task, errors in connection.execute(live):
        if stage == "cancelled":
            result = msgspec.json.decode(errors)[-1]["message"]
        rows[job] = (sys.intern(stage), result, crashes, sys.intern(releases.without_version(task)))
    dead = "SELECT id, error_type, crashes, task FROM liteq_dead_jobs"
    for job, error, crashes, task in connection.execute(dead):
        state = "both alive and dead" if job in rows else "dead"
        rows[job] = (state, error, crashes, releases.without_version(task))
    return rows
