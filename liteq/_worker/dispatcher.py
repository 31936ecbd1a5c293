"""The hot loop: store what has finished, claim what there is room for, and start it.

Everything here runs on the store thread.
"""

import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic

from liteq._client.core import Core
from liteq._errors import StoreError
from liteq._model.job import Batching, Claim, ClaimFilter, Outcome, ProgressUpdate
from liteq._model.stored import NO_WAKEUP, Wakeup
from liteq._store.lanes import ClaimRequest, Lanes
from liteq._store.store import Store
from liteq._worker import batch, intake, lost_answers
from liteq._worker.attempt import Attempt
from liteq._worker.batch import Batch
from liteq._worker.counters import Counters
from liteq._worker.executors import Executors
from liteq._worker.key_waits import KeyWaits
from liteq._worker.options import Settings
from liteq._worker.prefetch import Prefetch
from liteq._worker.quarantine import Quarantine
from liteq._worker.routing import Router

_OUTCOME_WAIT = 0.002  # The longest that an outcome waits for others to share its commit.
_LOCKED_OUT_WAIT = 0.02  # Before another look at rows that someone else had locked.
_FULL_WAIT = 0.25  # A worker with no room looks only to learn when jobs are due.
_POSTPONED_WAIT = 0.25
_PROGRESS_EVERY = 0.5
_SHORT_OF_WORK = 1.0  # Seconds after an underfilled claim in which claims also run `advance`.
_STALE_CLAIM = 1.0  # After so slow an answer, a claim may have passed to a peer.
_REQUEUED = ("retry", "snoozed", "waiting", "released", "declined", "crashed")

Key = tuple[int, int]  # A claim's job id and token.
Ended = Sequence[tuple[Attempt | None, Outcome]]


class Dispatcher:
    """Owns this worker's claims, from taking each to storing its outcome."""

    def __init__(
        self,
        core: Core,
        store: Store,
        settings: Settings,
        executors: Executors,
        on_dead: Callable[[Sequence[int]], None],
        wake: Callable[[], None],
    ) -> None:
        self.claim_filter = ClaimFilter("", frozenset(), settings.queues, frozenset())
        self.counters = Counters(core.renamed)
        self.router = Router()
        self.key_waits = KeyWaits(wake)
        self.claiming = True
        # A job stays here until its outcome is stored. A running batch stands for its items.
        self.running: dict[Key, Attempt] = {}
        self._core = core
        self._store = store
        self._settings = settings
        self._executors = executors
        self._on_dead = on_dead
        self._finished: deque[Outcome] = executors.finished
        self._unsaved: list[Outcome] = []
        self._postponed = 0  # How many in `_unsaved` the store has put off until the next look.
        self._unanswered: set[int] = set()  # Jobs whose outcome a failed call may have stored.
        self._quarantine = Quarantine(store, self._start_suspect)
        self._prefetch = Prefetch(settings.prefetch)
        self._lanes = Lanes()
        self._batchings: dict[str, Batching] = {}
        self._extra_items = 0  # Items after the first of each running batch, which take no slot.
        self._lost: set[Key] = set()
        self._written: dict[Key, ProgressUpdate] = {}
        self._expects_jobs = self._contended = False
        self._short_of_work_until = 0.0
        self._look_at = self._due_at = self._no_advance_before = self._progress_at = 0.0

    @property
    def room(self) -> int:
        if not self.claiming or self._quarantine.suspect:
            return 0
        return max(0, self._settings.concurrency - self._slots_taken)

    @property
    def _slots_taken(self) -> int:
        # An outcome may be for a claim that was declined unseen, and so never took a slot.
        ended = sum((outcome.id, outcome.token) in self.running for outcome in self._unsaved)
        return len(self.running) - ended - self._extra_items

    @property
    def empty(self) -> bool:
        return not (self.running or self._unsaved or self._finished)

    def exhausted(self, now: float) -> bool:
        """Is nothing running, and was there nothing to claim at the last look?"""
        return self.empty and not self._contended and now < min(self._look_at, self._due_at)

    def serve(self, claim_filter: ClaimFilter, *, burst: bool) -> None:
        self.claim_filter = claim_filter
        self._batchings = batch.batchings(self._core, flush=burst)
        self._lanes.forget()
        self.wake()

    def wake(self, wakeup: Wakeup = NO_WAKEUP) -> None:
        # If we serve every queue, the new job is probably ours: skip the read-only check for it.
        ours = wakeup is Wakeup.WORK and self._settings.queues is None and self.room > 0
        self._expects_jobs = self._expects_jobs or ours or Wakeup.UNCOMMITTED in wakeup
        self._look_at = min(self._look_at, 0.0 if self.room else monotonic() + _FULL_WAIT)

    # Three timers of the store thread, each with the time at which it is next due.

    def advance_at(self) -> float:
        return max(self._due_at, self._no_advance_before)

    def advance(self) -> None:
        found = self._store.jobs.advance()
        self._no_advance_before = 0.0 if found else monotonic() + _LOCKED_OUT_WAIT
        self._due_at, self._look_at = math.inf, 0.0

    def claim_at(self) -> float:
        if self._executors.waiting:
            return self._executors.wait_ends_at
        # The backlog is read first: a job that ends after that wakes this thread itself.
        soon = monotonic() + _OUTCOME_WAIT if self._executors.backlog else math.inf
        if self._finished or len(self._unsaved) > self._postponed:
            return 0.0
        return min(soon, self._look_at)

    def finish_and_claim(self) -> None:
        if self._hand_back():
            self._prefetch.distrust(self._active())
        self._collect()
        running, prefetch = self.running, self._prefetch
        ended = [(running.get((o.id, o.token)), o) for o in self._unsaved]
        ahead = prefetch.count([(a, o.duration) for a, o in ended if a and a.began])
        room = self.room
        request = ClaimRequest(
            self.claim_filter,
            room,
            ahead,
            prefetch,
            self._expects_jobs,
            self._lanes,
            self._batchings,
        )
        asked_at = monotonic()
        if room and asked_at < self._short_of_work_until:
            # These outcomes free places under limits, so this claim can take the jobs held there.
            request.advance = any(attempt and attempt.claim.gate for attempt, _ in ended)
        try:
            result = self._store.jobs.finish_and_claim(self._unsaved, request)
        except StoreError:
            self._lanes.forget()
            self._unanswered.update(outcome.id for outcome in self._unsaved)
            raise
        self._unsaved = [*result.postponed]
        now = monotonic()
        prefetch.note_claim(len(result.claims), now - asked_at)
        self._expects_jobs, self._contended = False, result.contended
        if len(result.claims) < room + ahead:
            self._short_of_work_until = now + _SHORT_OF_WORK
        pause = _LOCKED_OUT_WAIT if result.contended else self._settings.poll_interval
        self._look_at = now + min(pause, request.batch_due_in)
        self._due_at = math.inf if result.due_in is None else now + result.due_in
        self._postponed = len(result.postponed)
        if result.postponed:
            ended = [pair for pair in ended if pair[1] not in result.postponed]
            self._look_at = min(self._look_at, now + _POSTPONED_WAIT)
        for _, outcome in ended:
            running.pop((outcome.id, outcome.token), None)
        if self._unanswered:
            doubted = [(attempt, o) for attempt, o in ended if attempt and o.id in self._unanswered]
            self._unanswered.clear()
            lost_answers.correct_refusals(self._store, self.claim_filter.worker, doubted, result)
        # Before the new jobs start, which would compete with this thread for the interpreter.
        requeued = self._account(ended, result.refused, result.dead_ids)
        if ahead and now - asked_at > _STALE_CLAIM:
            self._decline(result.claims, kept=room)
        self.accept(result.claims, asked_at)
        if requeued:
            self._store.database.wake(Wakeup.WORK)
        self._review_quarantine()

    def _may_be_given_up(self, silence: float) -> bool:
        """May peers have taken this worker for dead, while it waited so long for an answer?"""
        settings, contact = self._settings, self._store.database.contact
        is_unlocked = contact and (contact.unlocked_since < math.inf or contact.has_hung_up())
        return bool(is_unlocked) or silence > settings.stale_after - settings.heartbeat_interval

    def _decline(self, claims: list[Claim], kept: int) -> None:
        self._unsaved += [Outcome(c.id, c.token, "declined") for c in claims[kept:]]
        del claims[kept:]

    def progress_at(self) -> float:
        return self._progress_at if self.running else math.inf

    def write_progress(self) -> None:
        """Store new progress, and mark threads that have passed their timeout."""
        now = monotonic()
        self._progress_at = now + _PROGRESS_EVERY
        updates = {
            key: ProgressUpdate(*key, attempt.progress, overdue)
            for key, attempt in self.running.items()
            if (overdue := now > attempt.deadline and not attempt.stoppable) or attempt.progress
        }
        if news := [update for key, update in updates.items() if update != self._written.get(key)]:
            self._store.jobs.update_progress(news)
        for key, update in updates.items():
            if update.overdue and not (key in self._written and self._written[key].overdue):
                overdue_notice = "is overdue. A thread cannot be killed, so it keeps its slot"
                self.running[key].report(logging.WARNING, overdue_notice)
        self._written = updates
        self._review_quarantine()

    def accept(self, claims: list[Claim], asked_at: float) -> None:
        """Start these jobs, unless the store's answer is so late that a peer may have them."""
        silence = monotonic() - asked_at
        if silence > _STALE_CLAIM and self._may_be_given_up(silence):
            self._decline(claims, kept=0)
        admitted = []
        for claim in claims:
            attempt, found = intake.screen(self._core, claim, self.router)
            recovered = claim.crashes or self._lost
            may_start = not isinstance(found, Outcome)
            if recovered and may_start and any(claim.id == id for id, _ in self.running):
                # An earlier attempt, given up for dead, is still running here.
                found = attempt.ending("declined", delay=1.0)
            self.running[claim.id, claim.token] = attempt
            if isinstance(found, intake.Check):
                self.key_waits.add(attempt, found)
            else:
                admitted.append((attempt, found))
        self._start(admitted)

    def take_keys(self) -> None:
        self._start(self.key_waits.take_decided())

    def _start(self, admitted: Sequence[tuple[Attempt, Outcome | None]]) -> None:
        starting, back = self._quarantine.screen([a for a, outcome in admitted if outcome is None])
        self._unsaved += [outcome for _, outcome in admitted if outcome is not None] + back
        if starting:
            self._collect()
            slots, executors = self._settings.concurrency, self._executors
            starting = self._grouped(starting)
            busy = self._slots_taken - len(starting) - len(executors.waiting) - len(self.key_waits)
            executors.start(starting, max(0, slots - busy), slots, self.running.values())

    def _start_suspect(self, suspect: list[Attempt]) -> None:
        slots = self._settings.concurrency
        self._executors.start(self._grouped(suspect), 1, slots, self.running.values())

    def _grouped(self, attempts: list[Attempt]) -> list[Attempt]:
        if not self._batchings:
            return attempts
        for call in (attempts := batch.grouped(attempts)):
            if isinstance(call, Batch):
                self.running.update(dict.fromkeys([item.key for item in call.items], call))
                self._extra_items += len(call.items) - 1
        return attempts

    def _ungrouped(self, outcomes: list[Outcome]) -> list[Outcome]:
        if not self._batchings:
            return outcomes
        found = []
        for outcome in outcomes:
            if isinstance(call := self.running.get((outcome.id, outcome.token)), Batch):
                self.running.update((item.key, item) for item in call.items)
                self._extra_items -= len(call.items) - 1
                found += call.outcomes(outcome)
            else:
                found.append(outcome)
        return found

    def reconcile(self, held: dict[Key, bool]) -> None:
        """Make the jobs that run here agree with the claims that the store says are ours."""
        self._collect()
        ended = self._ended_keys()
        for key, cancelling in held.items():
            if key not in self.running and key not in ended:
                # The answer to the claim was lost, or else a failover has lost the outcome.
                self._unsaved.append(Outcome(*key, "declined", may_have_run=True))
            elif cancelling and key in self.running and not isinstance(self.running[key], Batch):
                self._executors.interrupt(self.running[key], "cancel")
        self._lost = self.running.keys() - held.keys() - ended
        for key in self._lost:
            self._executors.interrupt(self.running[key], "lost")

    def stop_claiming(self) -> None:
        self.claiming = False
        self._hand_back()
        self._unsaved += self.key_waits.hand_back()
        self._review_quarantine()

    def cut_short(self) -> None:
        """Stop the jobs that can be stopped. A thread is left to finish, and is not told."""
        for attempt in self.running.values():
            if attempt.stoppable:
                self._executors.interrupt(attempt, "shutdown")

    def abandon(self) -> bool:
        """Tell every job to stop, since no outcome can be stored any more. Does any run on?"""
        self._hand_back()
        self._collect()
        self._unsaved += self.key_waits.hand_back()
        left = self.running.keys() - self._ended_keys()
        for key in left:
            self._executors.interrupt(self.running[key], "lost")
        never_started = self._quarantine.waiting
        return any(self.running[key] is not never_started for key in left)

    def jobs_left(self) -> tuple[list[int], list[int]]:
        """The ids of the jobs that still run, and of those whose outcomes are not stored yet."""
        self._collect()
        ended = self._ended_keys()
        return sorted(id for id, _ in self.running.keys() - ended), sorted(id for id, _ in ended)

    def only_threads_remain(self) -> bool:
        unsaved = self._unsaved or self._finished
        return not (unsaved or any(attempt.stoppable for attempt in self.running.values()))

    def _hand_back(self) -> bool:
        """Give up the jobs that were claimed ahead and have not started. Were there any?"""
        if late := self._executors.take_back():
            self._unsaved += self._ungrouped([attempt.ending("declined") for attempt in late])
            self._lanes.forget()
        return bool(late)

    def _active(self) -> list[Attempt]:
        self._collect()
        ended = self._ended_keys()
        return [attempt for key, attempt in self.running.items() if key not in ended]

    def _ended_keys(self) -> set[Key]:
        return {(outcome.id, outcome.token) for outcome in self._unsaved}

    def _collect(self) -> None:
        finished = self._finished
        self._unsaved += self._ungrouped([finished.popleft() for _ in range(len(finished))])

    def _account(self, ended: Ended, refused: Sequence[int], dead_ids: Sequence[int]) -> bool:
        """Count what has been stored. Is any of those jobs back in line?"""
        requeued = False
        if refused:  # No work is lost with a claim that never began.
            refused = list(set(refused) - {o.id for _, o in ended if o.verdict == "declined"})
        for attempt, outcome in ended:
            requeued = requeued or outcome.verdict in _REQUEUED
            if attempt is None:
                continue
            attempt.drop_payload()
            claim = attempt.claim
            if refused and claim.id in refused:
                attempt.report(logging.WARNING, "was no longer this worker's to finish")
            elif attempt.began:
                self.counters.add_run(claim, outcome)
                if attempt.timeout and outcome.duration >= attempt.timeout:
                    self.counters.add(claim.queue, claim.task, "timeouts")
            elif outcome.verdict in ("retry", "dead", "crashed"):
                self.counters.add_untimed(claim.queue, claim.task, outcome.verdict)
            if dead_ids and claim.id in dead_ids:
                self.counters.add(claim.queue, claim.task, "dead")
        if self._lost:
            self._lost &= self.running.keys()
        if dead_ids:
            self._on_dead(dead_ids)
        return requeued

    def _review_quarantine(self) -> None:
        if self._quarantine.suspect:
            if outcome := self._quarantine.review(self.running, self.claiming):
                self._unsaved.append(outcome)
            if not self._quarantine.suspect:
                self._look_at = 0.0
