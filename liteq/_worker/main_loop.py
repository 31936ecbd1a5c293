"""The worker's one thread for the store: it sleeps until a wakeup or a timer is due.

Heartbeats come from here, so neither a blocked loop nor busy job threads look like death.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from time import monotonic

from liteq._client.core import Core
from liteq._errors import LiteqError, SchemaError, StoreError, StoreUnavailable
from liteq._model.stored import Wakeup
from liteq._store.database import Listener
from liteq._worker.announcer import Announcer
from liteq._worker.child_limits import ChildLimits
from liteq._worker.cut_off import CutOffWatch
from liteq._worker.dispatcher import Dispatcher
from liteq._worker.executors import Executors
from liteq._worker.gate_review import GateReview
from liteq._worker.inbox import InboxReader
from liteq._worker.log_relay import LogRelay
from liteq._worker.on_dead import OnDead
from liteq._worker.options import Settings
from liteq._worker.registry import Registry
from liteq._worker.run import Run
from liteq._worker.scheduler import Scheduler
from liteq._worker.step_back import StepBack
from liteq._worker.waking import Loop, Waker

log = logging.getLogger("liteq.worker")


_RETRY_AFTER = 0.25
_LOG_FAULTS_EVERY = 30.0
_QUIET_AFTER_RECOVERY = 3.0  # Or a fault that comes and goes would flood the log.
_PRUNE_PAUSE = 0.002  # Lets other writers in between two chunks.


@dataclass
class _Timer:
    due_at: Callable[[], float]
    perform: Callable[[], object]
    reports: bool = False  # Its failure counts as an outage, which excuses silent peers.
    not_before: float = 0.0


class MainLoop(threading.Thread):
    """Owns the worker's timers, and calls each part of the worker when its timer is due."""

    def __init__(self, core: Core, settings: Settings, run: Run, target: str | None) -> None:
        super().__init__(name="liteq-store", daemon=True)
        self._core = core
        self._settings = settings
        self._run = run
        self._shutdown = shutdown = run.shutdown
        loop = Loop()
        self._store = store = core.store.dedicated()
        self._waker = Waker()
        shutdown.wake = self._waker.wake
        self._on_dead = OnDead(core, loop, self._waker.wake)
        self._announcer = Announcer(core, store, self._on_dead)
        limits = ChildLimits(settings.max_child_jobs, settings.max_child_memory)
        self._executors = Executors(core, target, limits, loop, self._waker, shutdown.is_requested)
        self._dispatcher = dispatcher = Dispatcher(
            core, store, settings, self._executors, self._announcer.add, self._waker.wake
        )
        self._registry = registry = Registry(
            core, store, settings, self._announcer.add, dispatcher.counters
        )
        self._scheduler = Scheduler(core, store, registry, dispatcher)
        self._review = GateReview(core, store, registry.id, dispatcher.router)
        self._inbox = InboxReader(
            core, store, registry.id, dispatcher.counters, self._announcer.add, self._waker.wake
        )
        self._step_back = StepBack(store)
        self._listener: Listener | None = None
        self._roster: object = None
        self._idle = False
        self._prune_at = math.inf
        self._quiet_until = 0.0
        self._reported: _Timer | None = None  # Its failure was logged, and it has not worked since.
        # `_serve` calls those that are due, in this order. Jobs start in `finish_and_claim`.
        self._timers = [
            _Timer(lambda: registry.check_at, self._check_peers, reports=True),
            _Timer(lambda: self._step_back.due_at, self._correct_stored_times),
            _Timer(lambda: self._review.due_at, self._review_gates),
            _Timer(dispatcher.key_waits.due_at, dispatcher.take_keys),
            _Timer(self._inbox.due_at, self._read_inbox),
            _Timer(dispatcher.advance_at, dispatcher.advance),
            _Timer(dispatcher.claim_at, dispatcher.finish_and_claim),
            _Timer(self._scheduler.pass_at, self._scheduler.make_pass),
            _Timer(dispatcher.progress_at, dispatcher.write_progress),
            _Timer(
                lambda: registry.heartbeat_at(dispatcher.counters),
                lambda: registry.heartbeat(dispatcher.counters),
                reports=True,
            ),
            _Timer(
                self._announcer.due_at,
                lambda: self._announcer.make_pass(registry.id, stopping=registry.stopping),
            ),
            _Timer(lambda: self._prune_at, self._prune),
        ]

    async def close_tasks(self) -> None:
        """Called on the loop, to end what the worker has started there."""
        self._on_dead.close()
        await self._executors.tasks.close()

    def run(self) -> None:
        try:
            with LogRelay():
                self._work()
        finally:
            self._shutdown.drained.set()

    def _work(self) -> None:
        registered = False
        try:
            if listener := self._join():
                registered = True
                with self._cut_off_watch():
                    self._serve(listener)
                registered = not self._leave()
        except BaseException as error:
            self._run.fail(error)
            if self._run.started:
                log.critical("The worker has stopped: %s", error, exc_info=_unexpected(error))
            self._abandon()
        finally:
            self._review.drop_pass()
            self._inbox.stop()
            self._executors.close()
            if self._listener:
                self._listener.close(registered=registered)
            if self._store is not self._core.store:
                self._store.close()
            self._waker.close()

    def _join(self) -> Listener | None:
        run, registry = self._run, self._registry
        while not self._shutdown.is_requested():
            try:
                self._store.database.verify()
                self._listener = self._listener or self._store.database.listen(
                    registry.id, self._waker.fileno()
                )
                registry.join(self._listener)
            except StoreError as error:
                if run.burst or not (run.waits_for_store or isinstance(error, StoreUnavailable)):
                    raise
                self._report(error)
                run.started.set()
                time.sleep(_RETRY_AFTER)
                continue
            log.info(
                "Worker %s is in slot %d on %s, with concurrency %d for %s",
                registry.id,
                registry.me.slot,
                self._store.name,
                self._settings.concurrency,
                ", ".join(sorted(self._settings.queues or ["all queues"])),
            )
            run.started.set()
            return self._listener
        return None

    def _cut_off_watch(self) -> AbstractContextManager[object]:
        database = self._store.database
        if database.contact is None:
            return nullcontext()
        watch = CutOffWatch(
            database.contact,
            self._settings.stale_after,
            database.grace,
            lambda: len(self._registry.active) > 1,
            self._give_up_jobs,
        )
        watch.start()
        return closing(watch)

    def _give_up_jobs(self) -> list[int]:
        """Called on the watch's thread."""
        running = self._dispatcher.running.copy()
        for attempt in running.values():
            self._executors.interrupt(attempt, "lost")
        return sorted(job_id for job_id, _ in running)

    def _serve(self, listener: Listener) -> None:
        timers, shutdown = self._timers, self._shutdown
        while True:
            self._waker.clear()
            if shutdown.is_requested() and self._wind_down():
                return
            for timer in timers:
                if timer.not_before <= (now := monotonic()) and timer.due_at() <= now:
                    self._perform(timer)
            now = monotonic()
            if self._run.burst and self._burst_is_over(now):
                shutdown.request(self._settings.drain_timeout)
            wake_at = min([max(timer.due_at(), timer.not_before) for timer in timers])
            if shutdown.is_requested() and not shutdown.drained:
                wake_at = min(wake_at, now + 0.01)
            if wakeup := listener.wait(max(0.0, wake_at - now)):
                self._on_wakeup(wakeup)

    def _burst_is_over(self, now: float) -> bool:
        # Until the first check of peers, the dispatcher has asked for no jobs.
        checked = self._roster is not None and not self._registry.in_doubt
        busy = any(p.busy for p in (self._review, self._inbox, self._announcer, self._step_back))
        was_idle, self._idle = self._idle, checked and not busy and self._dispatcher.exhausted(now)
        if self._idle and not was_idle:
            self._inbox.look_now()  # The last jobs may have written to it.
        return self._idle and was_idle

    def _on_wakeup(self, wakeup: Wakeup) -> None:
        if wakeup & (Wakeup.WORK | Wakeup.UNCOMMITTED):
            self._dispatcher.wake(wakeup)
        if Wakeup.INBOX in wakeup:
            self._inbox.look_now()
        if Wakeup.CONTROL in wakeup:
            self._registry.check_at = 0.0
        if Wakeup.SCHEDULES in wakeup and not self._run.burst:
            self._scheduler.review_all()

    def _perform(self, timer: _Timer) -> None:
        try:
            timer.perform()
        except SchemaError:
            raise
        except Exception as error:
            # Nothing is dropped: outcomes stay unsaved, and claims wait, until the store is back.
            timer.not_before = monotonic() + _RETRY_AFTER
            # Any other fault is this timer's own, and must not excuse dead peers while it lasts.
            if timer.reports or isinstance(error, StoreUnavailable):
                self._registry.note_outage()
            self._announcer.look_soon()
            if self._report(error):
                self._reported = timer
        else:
            if timer is self._reported:
                log.warning("The worker has recovered, and goes on with %s", self._store.name)
                self._reported = None
                self._quiet_until = min(self._quiet_until, monotonic() + _QUIET_AFTER_RECOVERY)

    def _report(self, error: Exception) -> bool:
        """False if it is too soon after the last report."""
        if monotonic() < self._quiet_until:
            return False
        self._quiet_until = monotonic() + _LOG_FAULTS_EVERY
        log.error("The worker will keep trying: %s", error, exc_info=_unexpected(error))
        return True

    def _check_peers(self) -> None:
        assert self._listener is not None
        registry, dispatcher = self._registry, self._dispatcher
        found, step = registry.check_peers(self._listener)
        if step < 0:
            self._step_back.begin()
        dispatcher.reconcile(found.held)
        if dispatcher.running:  # Cancellations are noticed in time even if their wakeup is lost.
            registry.check_at = min(registry.check_at, monotonic() + 0.5)
        if self._run.burst:  # It must not end before it has seen the jobs just taken back.
            dispatcher.wake()
        if found.prunable:
            self._prune_at = 0.0
        registered = (len(self._core.definitions), len(self._core.schedules))
        roster = ({worker.id: worker.slot for worker in registry.active.values()}, registered)
        if roster != self._roster or step:
            self._roster = roster
            dispatcher.serve(registry.claim_filter(), burst=self._run.burst)
            self._review.note_roster()
            self._announcer.look_soon()
            if not self._run.burst:
                self._scheduler.review_all(clock_jumped=bool(step))

    def _correct_stored_times(self) -> None:
        if self._step_back.make_pass():
            self._dispatcher.wake()

    def _review_gates(self) -> None:
        if self._registry.stopping:
            self._review.drop_pass()
            self._review.due_at = math.inf
        elif self._review.make_pass():
            self._dispatcher.wake()

    def _read_inbox(self) -> None:
        if self._inbox.make_pass():
            self._dispatcher.wake()

    def _prune(self) -> None:
        self._prune_at = monotonic() + _PRUNE_PAUSE if self._store.jobs.prune() else math.inf

    def _wind_down(self) -> bool:
        """Take the next step of stopping. True once this worker holds no job."""
        shutdown, dispatcher, registry = self._shutdown, self._dispatcher, self._registry
        if shutdown.begin():
            running = len(dispatcher.running)
            log.info("Worker %s is stopping, with %d job(s) running", registry.id, running)
            registry.stopping, registry.check_at = True, 0.0
            dispatcher.stop_claiming()
            self._inbox.stop()
        phase = shutdown.phase
        if dispatcher.empty and (not self._on_dead.pending or phase == "stopped"):
            return True
        if phase != "draining" and not shutdown.drained:
            dispatcher.cut_short()
            only_threads = dispatcher.only_threads_remain() and not registry.me.slot
            if (only_threads and not self._on_dead.pending) or phase == "stopped":
                self._report_jobs_left()
                shutdown.stop_waiting(loop_is_stuck=not only_threads)
        return False

    def _report_jobs_left(self) -> None:
        running, unstored = self._dispatcher.jobs_left()
        consequence = "They run again if this process ends."
        if running:
            log.warning("Jobs %s are still running. %s", running, consequence)
        if unstored:
            log.warning("The outcomes of jobs %s are not stored yet. %s", unstored, consequence)

    def _abandon(self) -> None:
        """Keep our lock while a job still runs here, or a peer would start it a second time."""
        given_up_at = monotonic() + self._settings.stale_after
        while self._dispatcher.abandon() and monotonic() < given_up_at:
            self._shutdown.drained.set()
            time.sleep(_RETRY_AFTER)

    def _leave(self) -> bool:
        try:
            self._announcer.settle(self._registry.id)
            self._registry.leave(self._dispatcher.counters)
        except LiteqError as error:
            log.warning("Could not unregister, which another worker will make good: %s", error)
            return False
        return True


def _unexpected(error: BaseException) -> BaseException | None:
    """Our own errors say all that there is to say, with no traceback."""
    return None if isinstance(error, LiteqError) else error
