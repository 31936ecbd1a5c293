"""Async jobs. Each attempt has a task of its own, since libraries tie state to the task."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import anyio

from liteq._model.job import Outcome
from liteq._worker.attempt import Attempt, CannotStart
from liteq._worker.calling import acall_job
from liteq._worker.shutdown import CANCEL_GRACE
from liteq._worker.waking import Loop, WatchedTask

# uvloop counts whole milliseconds, and could cancel a job before `cancelled` says that it should.
_TIMER_SLACK = 0.002
# How long a cancelled job may await its clean-up. At a stop, there must be time left to store it.
_CLEAN_UP, _CLEAN_UP_AT_A_STOP = 3.0, CANCEL_GRACE * 0.8
_LOOK_EVERY = 0.02


class _Cancellation:
    """Owns one attempt's cancel scopes. It cancels once, allows a grace, then cancels every await.

    A cancelled anyio scope cancels every await, also those with which an asyncio library cleans
    up. A bare `Task.cancel()` would break through anyio's shields. So the outer scope chooses the
    moment, and from then on the inner one hides it until a deadline of its own. trio's libraries
    shield their clean-up, so there the outer scope acts alone.
    """

    def __init__(self, attempt: Attempt, loop: Loop) -> None:
        self.outer, self.inner = loop.new_scope(), loop.new_scope()
        self._attempt = attempt
        if attempt.timeout is not None:
            self.outer.deadline = anyio.current_time() + attempt.timeout + _TIMER_SLACK

    def cancel(self) -> None:
        self.outer.cancel()
        if self.inner.shield:
            self._allow_grace()

    def is_first(self) -> bool:
        """Called whenever the asyncio task is cancelled. Is this our first cancellation?"""
        if not self.outer.cancel_called or self.inner.shield:
            return False
        self._attempt.told = self.inner.shield = True
        self._allow_grace()
        return True

    def _allow_grace(self) -> None:
        grace = _CLEAN_UP_AT_A_STOP if self._attempt.interruption == "shutdown" else _CLEAN_UP
        now = asyncio.get_running_loop().time()  # anyio cannot tell the time outside a task.
        self.inner.deadline = min(self.inner.deadline, now + grace)


class Tasks:
    """Owns the attempts that run on the loop. It is made there, in the worker's own task."""

    def __init__(
        self,
        loop: Loop,
        finish: Callable[[Outcome], object],
        wake: Callable[[], object],
        take_next: Callable[[], Attempt | None] = lambda: None,
    ) -> None:
        self._loop = loop
        self._finish = finish
        self._wake = wake
        self._take_next = take_next
        self._live: dict[Attempt, _Cancellation | None] = {}  # None until its task has begun.
        self._tasks: dict[Attempt, WatchedTask | None] = {}
        self._none_left: anyio.Event | None = None  # Made by `close`.
        self._not_begun: set[Attempt] = set()

    @property
    def backlog(self) -> bool:
        return bool(self._not_begun)

    def start(self, attempts: Sequence[Attempt]) -> None:
        """From any thread."""
        self._not_begun.update(attempts)
        if not self._loop.call_soon(self._spawn, attempts):
            self._hand_back(attempts)

    def interrupt(self, attempt: Attempt) -> None:
        """From any thread, once the attempt has been marked."""
        self._loop.call_soon(self._cancel, attempt)

    async def close(self) -> None:
        """Cancel what still runs, and wait for it."""
        self._none_left = anyio.Event()
        self._hand_back([attempt for attempt, started in self._live.items() if not started])
        for attempt in self._live:
            attempt.interruption = attempt.interruption or "shutdown"
            self._cancel(attempt)
        if self._live:
            with anyio.CancelScope(shield=True):
                await self._none_left.wait()

    def _spawn(self, attempts: Sequence[Attempt]) -> None:
        if self._none_left:
            self._hand_back(attempts)
            return
        for attempt in attempts:
            self._live[attempt] = None
            try:
                self._tasks[attempt] = self._loop.spawn_unowned(partial(self._run, attempt))
            except (MemoryError, RuntimeError) as error:
                self._end(attempt, attempt.outcome(error=CannotStart(f"no task ({error!r})")))

    def _hand_back(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            self._end(attempt, attempt.ending("declined"))

    def _cancel(self, attempt: Attempt) -> None:
        if cancellation := self._live.get(attempt):
            cancellation.cancel()

    async def _run(self, attempt: Attempt) -> None:
        if attempt not in self._live:
            return  # `close` has handed it back.
        self._not_begun.discard(attempt)
        if attempt.interruption:
            self._end(attempt, attempt.stopped())
            return
        attempt.begin()
        cancellation = self._live[attempt] = _Cancellation(attempt, self._loop)
        if task := self._tasks.get(attempt):
            task.is_first = cancellation.is_first
        value = error = None
        # Leaving a scope raises if the job has left one of its own open. All end with the task.
        with suppress(RuntimeError), cancellation.outer, cancellation.inner:
            try:
                value = await acall_job(attempt)
            except BaseException as raised:
                attempt.end_if_forked(raised)  # A forked process has no loop to go back to.
                error = raised
        if task:
            task.is_first = None
        try:
            if error is not None and attempt.stop_signal:
                for pause in attempt.stop_signal.pauses(error):
                    await anyio.sleep(pause)
            if attempt.threads_left:
                await _wait_for_threads(attempt)
            if attempt.steps and attempt.steps.running.saves:
                await attempt.steps.running.await_saves()
        finally:
            outcome = self._judge(attempt, cancellation, value, error)
            self._end(attempt, outcome, None if attempt.interruption else self._take_next())
            del error  # Its traceback holds this frame.

    def _judge(
        self,
        attempt: Attempt,
        cancellation: _Cancellation,
        value: object,
        error: BaseException | None,
    ) -> Outcome:
        if error is not None and self._loop.is_cancellation(error):
            if cancellation.outer.cancel_called:
                return attempt.stopped(error)
            # Either the loop is ending, or the job cancelled itself or awaited a cancelled task.
            if self._loop.is_ending:
                attempt.interruption = attempt.interruption or "shutdown"
        return attempt.outcome(value, error)

    def _end(self, attempt: Attempt, outcome: Outcome, successor: Attempt | None = None) -> None:
        self._live.pop(attempt, None)
        self._tasks.pop(attempt, None)
        self._not_begun.discard(attempt)
        self._finish(outcome)
        if successor:
            self._not_begun.add(successor)
            self._spawn([successor])
        # Quick jobs are reported together, by whichever of them ends last.
        if not self.backlog:
            self._wake()
        if self._none_left and not self._live:
            self._none_left.set()


async def _wait_for_threads(attempt: Attempt) -> None:
    """A thread cannot be killed, and a retry must not run beside it."""

    def must_wait() -> bool:
        return not (attempt.interruption or all(call.done() for call in attempt.threads_left))

    if not attempt.is_last and must_wait():
        what = "is overdue. It waits for a thread of asyncio.to_thread, and keeps its slot"
        attempt.report(logging.WARNING, what)
        while must_wait():
            await anyio.sleep(_LOOK_EVERY)
    attempt.threads_left = ()  # They refer to the attempt, and hold their results.


async def run_alone(attempt: Attempt) -> Outcome:
    """Run one async job as a worker would, on the caller's loop."""
    outcomes: list[Outcome] = []
    ended = anyio.Event()
    tasks = Tasks(Loop(), outcomes.append, ended.set)
    tasks.start([attempt])
    try:
        await ended.wait()
    finally:
        await tasks.close()
    return outcomes[0]
