"""A worker with no threads or timers. It says what to run next, and its caller runs it."""

import math
import os
from collections.abc import Awaitable, Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any
from unittest.mock import patch

from liteq._client.core import Core
from liteq._client.job import Job
from liteq._errors import ConfigError, JobFailed
from liteq._model.job import ClaimFilter, Outcome
from liteq._model.schedule import ScheduleRow
from liteq._model.stored import UNPINNED, Failure, Profile
from liteq._model.worker import WorkerRecord
from liteq._schedules.schedule import Schedule
from liteq._store.lanes import ClaimRequest
from liteq._worker import attempt, batch, intake
from liteq._worker.calling import run_job
from liteq._worker.counters import Counters
from liteq._worker.executors import tasks
from liteq._worker.stored_ticks import StoredTicks
from liteq._worker.timetable import Entry, Moment
from liteq.testing import _leniency
from liteq.testing._store import WORKER, SandboxStore

_JUST_PAST = 1e-5  # More than a float loses of a Unix time.


@dataclass(frozen=True)
class Attempt:
    """One run of a job."""

    job: Job[Any]
    task: str
    outcome: str  # "done", "retry", "dead", "snoozed", "waiting" or "cancelled".
    error: Failure | None


@dataclass
class Step:
    """The application's code, to be called or awaited. Its caller fills in `value`."""

    call: Callable[[], Any]
    is_async: bool
    value: Any = None


Steps = Generator[Step, None, None]


@dataclass(eq=False)
class Run:
    """What one run has come to. An eager enqueue inside one of its jobs adds to it."""

    max_attempts: int
    raise_errors: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    error: BaseException | None = None  # It ends the run.
    _raised: dict[int, BaseException] = field(default_factory=dict)  # By job.

    def keeping_errors(self) -> AbstractContextManager[object]:
        """Record each job's exception for `raise_errors`, since an outcome has only its text."""
        judge = attempt.Attempt._failed

        def failed(job: attempt.Attempt, error: BaseException) -> Outcome:
            self._raised[job.id] = error
            return judge(job, error)

        return (
            patch.object(attempt.Attempt, "_failed", failed) if self.raise_errors else nullcontext()
        )

    def note(self, outcome: Outcome) -> None:
        error = self._raised.pop(outcome.id, None)
        if self.raise_errors and self.error is None and outcome.verdict in ("retry", "dead"):
            why = outcome.failure or "its task allows no more retries"
            self.error = JobFailed(f"Job {outcome.id} failed: {why}") if error is None else error


class Stepper:
    """Owns the order in which a sandbox fires ticks, runs jobs and moves its clock."""

    def __init__(self, core: Core, store: SandboxStore, *, schedules: bool, depth: int = 0) -> None:
        self._worker = f"{WORKER}-{depth}" if depth else WORKER  # Its end hands back its claims.
        self._core = core
        self._store = store
        self._schedules = core.schedules if schedules else {}
        self._stored = StoredTicks(core, store, Counters(core.renamed)) if schedules else None

    def steps(self, seconds: float, run: Run, *, eager: bool) -> Steps:
        """All that is due within `seconds`, in order, with the clock moved from one to the next."""
        store = self._store
        profile = Profile("", os.getpid(), 1, None, sorted(self._core.definitions), [])
        store.workers.register(WorkerRecord(self._worker, None, 0.0, 0.0, 60.0, False), profile)
        end, flush = store.now() + seconds, False
        try:
            while run.error is None:
                if not eager:  # An eager run can begin inside a transaction that then rolls back.
                    yield Step(store.tests_inbox.take, is_async=False)
                    yield from self._announce(store.tests_inbox.dead_ids)
                next_tick = self.fire_schedules(min(end, store.now()))
                while store.jobs.advance():
                    pass
                request = ClaimRequest(self._claim_filter(), 1)
                request.batches = batch.batchings(self._core, flush=flush)
                result = store.claim(request, committed_only=eager)
                if result.claims and len(run.attempts) >= (most := run.max_attempts):
                    raise ConfigError(
                        f"{result.claims[0].task} is still due after {most} attempts in one run. "
                        "Look for a job that enqueues itself or always snoozes, or raise "
                        "max_attempts=."
                    )
                admitted = [intake.admit(self._core, claim) for claim in result.claims]
                refused = [(job, outcome) for job, outcome in admitted if outcome]
                calls = batch.grouped([job for job, outcome in admitted if not outcome])
                for job, outcome in [*refused, *((call, None) for call in calls)]:
                    yield from self._attempt(job, outcome, run)
                if not result.claims:
                    due_in = min(
                        request.batch_due_in, math.inf if result.due_in is None else result.due_in
                    )
                    due = min(next_tick, store.now() + due_in)
                    if due > end and request.batch_due_in < math.inf:
                        flush = True  # As in a burst, a batch starts without waiting to fill.
                        continue
                    store.database.clock_offset += max(
                        0.0, min(due + _JUST_PAST, end) - store.now()
                    )
                    if due > end:
                        return
        finally:
            store.workers.retire(self._worker)

    def fire_schedules(self, until: float = 0.0) -> float:
        """Start new schedules, and fire the ticks up to `until`. Returns the time of the next."""
        store, next_tick = self._store, math.inf
        names = list(self._schedules)
        rows = {row.name: row for row in store.schedules.load(names)} if names else {}
        now = Moment(wall := store.now(), mono=wall)  # A sandbox has only the one clock.
        for schedule in map(_without_jitter, self._schedules.values()):
            entry = Entry(schedule, ScheduleRow(schedule.name), check_clock=False)
            entry.adopt(rows.get(schedule.name, entry.row), now)
            write = entry.declaration("", set(), now)
            if not write and entry.due_at <= until:
                write = entry.firing(Moment(until, until), take=False)
            if write:
                entry.adopt(store.schedules.write([write], WORKER)[0].row, now)
            next_tick = min(next_tick, entry.due_at)
        if self._stored:
            while (due_in := store.schedules.stored_due_in()) <= 0 and self._stored.fire(until):
                pass
            next_tick = min(next_tick, store.now() + due_in)
        return next_tick

    def _claim_filter(self) -> ClaimFilter:
        """Every queue, and every slot that anything is pinned to."""
        definitions = self._core.definitions
        pins = {UNPINNED, *(definition.pin for definition in definitions.values())}
        pins.update(schedule.pin for schedule in self._core.schedules.values())
        pins.update(self._store.schedules.pins)
        return ClaimFilter(self._worker, frozenset(definitions), None, frozenset(pins))

    def _attempt(self, job: attempt.Attempt, outcome: Outcome | None, run: Run) -> Steps:
        if outcome is None:
            if job.definition.is_async:
                step = Step(partial(tasks.run_alone, job), is_async=True)
            else:
                step = Step(partial(Context().run, run_job, job), is_async=False)
            yield step
            outcome = step.value
            _leniency.check_attempt(job, outcome)
        if outcome.failure and outcome.failure.type == "KeyboardInterrupt":
            raise KeyboardInterrupt  # In the test's own thread, that is the user's Ctrl-C.
        outcomes = job.outcomes(outcome) if isinstance(job, batch.Batch) else [outcome]
        request = ClaimRequest(self._claim_filter(), 0)
        dead_ids = self._store.jobs.finish_and_claim(outcomes, request).dead_ids
        run.attempts += [
            Attempt(Job(self._core, each.id), job.definition.name, each.verdict, each.failure)
            for each in outcomes
            if each.verdict != "declined"
        ]
        for each in outcomes:
            run.note(each)
        yield from self._announce(dead_ids)

    def _announce(self, dead_ids: list[int]) -> Steps:
        while dead_ids:
            job_id = dead_ids.pop(0)
            for hook in self._core.hooks.on_dead:
                info = Job[Any](self._core, job_id).info()
                yield (step := Step(partial(hook, info), is_async=iscoroutinefunction(hook)))
                if isawaitable(step.value):
                    yield Step(partial(_await, step.value), is_async=True)


async def _await(awaitable: Awaitable[Any]) -> None:
    await awaitable


def _without_jitter(schedule: Schedule) -> Schedule:
    return replace(schedule, jitter=0.0) if schedule.jitter else schedule
