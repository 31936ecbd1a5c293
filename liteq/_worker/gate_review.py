"""Applying changed limits to the jobs that are held at gates, which no claim would reach.

A review walks all the gates in small passes. A full review runs at once when this worker starts,
and when a worker with other code leaves. Between those, a slow review finds the jobs that older or
newer code has stored since.
Everything here runs on the store thread. A pass is a generator, which yields while it waits for
key functions.
"""

import math
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice, takewhile
from time import monotonic

from liteq._client.core import Core
from liteq._client.task_gates import TaskGate
from liteq._model.gates import GatedJob, GateRow, Gating, Regating, StartsChange, scope_and_key
from liteq._model.stored import NO_EXTRAS, Rule, read_extras
from liteq._store.sql.regate import JOBS_PER_STAGE
from liteq._store.store import Store
from liteq._worker.key_threads import KeyThreads
from liteq._worker.routing import KeyCheck, Router, key_checksums, limit_digests

_GATES_PER_PASS = 200
_GATES_MOVED_PER_PASS = 50
_JOBS_MOVED_PER_PASS = 500
_PAUSE = 0.002
_KEY_WAIT = 0.01
_SLOW_PAUSE = 2.0
_BETWEEN_WALKS = 5.0
_CLOCK_SLACK = 1.0

Scopes = dict[str, TaskGate | None]
Pass = Generator[None, None, None]


class GateReview:
    """Owns a worker's place in its walk of the gates, and keeps its `Router` up to date."""

    def __init__(self, core: Core, store: Store, worker_id: str, router: Router) -> None:
        self.due_at = math.inf
        self._core = core
        self._store = store
        self._worker_id = worker_id
        self._router = router
        self._roster_changed = self._changed = False
        self._tasks_reviewed = -1  # How many tasks there were at the last full review.
        self._other_code: set[str] = set()  # Peers that are newer, or that have other limits.
        self._left_to_newer = False  # A newer worker reviews all of our tasks.
        self._wants_full = self._full = False
        self._after: str | None = None  # The last gate seen, while a walk is under way.
        self._moving: deque[str] = deque()  # Gates with jobs that belong elsewhere.
        self._keys = KeyThreads()
        self._pass: Pass | None = None  # One that waits for key functions.

    @property
    def busy(self) -> bool:
        under_way = self._full or self._moving or self._pass
        return bool(self._roster_changed or self._wants_full or under_way)

    def note_roster(self) -> None:
        self._roster_changed, self.due_at = True, 0.0

    def make_pass(self) -> bool:
        """Do one bounded part of the review. Returns whether that changed anything."""
        self._changed, began = False, monotonic()
        if self._roster_changed:
            self.drop_pass()
            self._rank()
        this_pass, self._pass = self._pass or self._one_pass(), None
        for _ in this_pass:
            self._pass = this_pass
            break
        now = monotonic()
        if self.busy:  # Jobs and other writers get at least half of the time.
            self.due_at = now + max(_PAUSE, now - began)
        else:
            self.due_at = now + (_BETWEEN_WALKS if self._after is None else _SLOW_PAUSE)
        return self._changed

    def drop_pass(self) -> None:
        if self._pass:
            self._pass.close()
        self._pass = None

    def _one_pass(self) -> Pass:
        if self._wants_full and not self._full:
            yield from self._begin_full()
        elif self._after is None and not self._moving and self._store.gates.any_held_or_blocked():
            self._after = None if self._left_to_newer else ""
        if self._after is not None and not self._moving:
            yield from self._look_at_gates(self._after)
        if self._moving:
            yield from self._move_jobs()
        if self._after is None and not self._moving:
            self._full = False

    def _rank(self) -> None:
        peers, ours = self._store.workers.declarations(), limit_digests(self._core)
        newer = {id: peers[id] for id in takewhile(self._worker_id.__ne__, peers)}
        peers.pop(self._worker_id, None)
        tasks = set(self._core.definitions)
        self._router.rank(ours, list(newer.values()))
        self._left_to_newer = any(
            p.limits is not None and tasks <= set(p.tasks) for p in newer.values()
        )
        other_code_left = not self._other_code <= peers.keys()
        if self._tasks_reviewed != len(tasks) or other_code_left:
            self._note_key_functions(again=other_code_left)
            self._router.last_old_job = self._store.gates.last_job_id()
            self._wants_full = not self._left_to_newer
        self._tasks_reviewed = len(tasks)
        self._other_code = {id for id, peer in peers.items() if id in newer or peer.limits != ours}
        self._roster_changed = False

    def _note_key_functions(self, *, again: bool) -> None:
        checksums, outranked = key_checksums(self._core), self._router.outranked
        if ours := {task: text for task, text in checksums.items() if task not in outranked}:
            self._router.last_old_key = self._store.gates.note_key_functions(ours, again=again)

    def _begin_full(self) -> Pass:
        """Running jobs come first, so that each gate counts them before it opens."""
        if renamed := dict(self._core.renamed):
            self._store.workers.merge_counters(renamed)
        moves = yield from self._moves(self._store.gates.running_jobs())
        if self._apply(Regating(moves)):
            self._wants_full, self._full, self._after = False, True, ""

    def _look_at_gates(self, after: str) -> Pass:
        gates = self._store.gates.page(after, _GATES_PER_PASS)
        in_use = [gate for gate in gates if _has_waiting_job(gate) or gate.counts_for > 0]
        jobs = [gate.first_job for gate in in_use if gate.first_job]
        gatings = yield from self._gatings(jobs, check_key=self._full)
        scopes = self._scopes()
        changes, moving = Regating(), []
        for gate in in_use:
            job = gate.first_job
            stored = gate.name, read_extras(job.extras if job else None).rule
            wanted = gatings[job.id] if job else self._by_name(gate.name, scopes)
            if _has_waiting_job(gate) and wanted != stored:
                moving.append(gate.name)
            elif _is_stalled(gate, stored[1]):
                changes.stalled.append(gate.name)
            if change := self._starts_change(gate, stored[1], wanted, scopes):
                changes.starts.append(change)
        if self._apply(changes):
            self._moving += moving
            self._after = gates[-1].name if len(gates) == _GATES_PER_PASS else None

    def _move_jobs(self) -> Pass:
        names = list(islice(self._moving, _GATES_MOVED_PER_PASS))
        fronts = self._store.gates.fronts(names, _JOBS_MOVED_PER_PASS)
        moves = yield from self._moves([job for jobs in fronts.values() for job in jobs])
        if not self._apply(Regating(moves)):
            return
        for name, jobs in fronts.items():
            self._moving.popleft()
            # Only the first jobs need new numbers: a gate copies them to each job that follows.
            left = any(job.id in moves and moves[job.id][0] != name for job in jobs)
            if left and len(jobs) >= JOBS_PER_STAGE:
                self._moving.append(name)

    def _apply(self, changes: Regating) -> bool:
        if changes == Regating():
            return True
        self._changed = True
        return self._store.gates.apply(changes)

    def _moves(self, jobs: Sequence[GatedJob]) -> Generator[None, None, dict[int, Gating]]:
        wanted = yield from self._gatings(jobs, check_key=True)
        return {job.id: wanted[job.id] for job in jobs if wanted[job.id] != _stored(job)}

    def _gatings(
        self, jobs: Sequence[GatedJob], *, check_key: bool
    ) -> Generator[None, None, dict[int, Gating]]:
        wanted: dict[int, Gating] = {}
        answers: dict[int, Future[Gating]] = {}
        try:
            for job in jobs:
                found = self._gating(job, check_key)
                if isinstance(found, KeyCheck):
                    call = partial(found.run, self._core)
                    answers[job.id] = self._keys.submit(found.definition.name, call)
                    found = found.kept or _stored(job)
                wanted[job.id] = found
            # `wait` alone would not count one that was cancelled before a thread saw it.
            while wait([a for a in answers.values() if not a.done()], _KEY_WAIT).not_done:
                self._keys.expire()
                yield
        finally:
            for answer in answers.values():
                answer.cancel()
        for job_id, answer in answers.items():
            if not answer.cancelled() and not answer.exception():
                wanted[job_id] = answer.result()
        return wanted

    def _gating(self, job: GatedJob, check_key: bool) -> Gating | KeyCheck:
        """A job that cannot be judged stays as it is. The worker that claims it reports why."""
        extras = read_extras(job.extras)
        stored = job.gate, extras.rule
        definition = self._core.definitions.get(job.task)
        damaged = extras is NO_EXTRAS and job.extras is not None
        if definition is None or damaged or job.task in self._router.outranked:
            return stored

        def payload() -> bytes | str:
            return job.payload or self._store.gates.payload(job.id)

        return self._router.gating(definition, job, extras.rule, payload, check_key=check_key)

    def _scopes(self) -> Scopes:
        """The gate of each scope. None if a newer worker decides, or its jobs' rates differ."""
        scopes: Scopes = {}
        former: Scopes = {}
        for task, definition in dict(self._core.definitions).items():
            for gate in definition.gates.each if definition.gates else ():
                first = scopes.setdefault(gate.scope, gate)
                varies = gate.rule.computed or (first and first.rule != gate.rule)
                if task in self._router.outranked or varies:
                    scopes[gate.scope] = None
                if gate.limit:
                    former.setdefault(f"{task}{gate.suffix}\t", gate)
        return {old: gate and scopes[gate.scope] for old, gate in former.items()} | scopes

    def _by_name(self, name: str, scopes: Scopes) -> Gating:
        """Where the starts of a gate belong, when no job is left there to show whose it is."""
        scope, key = scope_and_key(name)
        gate = scopes.get(scope)
        return (gate.scope + (key if gate.key else ""), gate.rule) if gate else (name, None)

    def _starts_change(
        self, gate: GateRow, old: Rule | None, new: Gating, scopes: Scopes
    ) -> StartsChange | None:
        target, rule = new
        if gate.counts_for <= 0 or target is None or rule is None or not rule.starts:
            return None
        ours = scopes.get(scope_and_key(target)[0])
        if ours is None or ours.rule != rule:
            return None
        old_window = old.window if old and old.starts else rule.window
        if target != gate.name:
            # A start does not record its job, so it cannot be given to one of several new keys.
            same_key = scope_and_key(target)[1] in ("", scope_and_key(gate.name)[1])
            return StartsChange(gate.name, target, old_window, rule.window) if same_key else None
        job = gate.first_job
        first = self._full and job is not None and job.stage in ("held", "ready")
        if (first and old_window != rule.window) or gate.counts_for > rule.window + _CLOCK_SLACK:
            return StartsChange(gate.name, target, old_window, rule.window, first)
        return None


def _stored(job: GatedJob) -> Gating:
    return job.gate, read_extras(job.extras).rule


def _has_waiting_job(gate: GateRow) -> bool:
    return gate.first_job is not None and gate.first_job.stage != "done"


def _is_stalled(gate: GateRow, rule: Rule | None) -> bool:
    """Does it hold jobs, with nothing under way that would open it?"""
    if gate.nudged or gate.first_job is None or gate.first_job.stage != "held":
        return False
    places = rule.running if rule else 1
    return places is None or gate.placed < places
