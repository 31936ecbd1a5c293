"""Claimed jobs that wait for a key function. This runs on the store thread."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from time import monotonic

from liteq._model.job import Outcome
from liteq._worker import intake
from liteq._worker.attempt import Attempt, CannotStart
from liteq._worker.key_threads import KeyThreads

_STALLED = 1.0  # Behind so long a call, jobs are handed back, to make room for other work.
_LOOK_EVERY = 0.1


@dataclass
class _Wait:
    attempt: Attempt
    check: intake.Check
    answer: Future[Outcome | None]


class KeyWaits:
    """Owns the claims that wait for a key function, until each may start or has an outcome."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._look_at = 0.0
        self._answered = False
        self._wake = wake
        self._threads = KeyThreads()
        self._waits: list[_Wait] = []

    def __len__(self) -> int:
        return len(self._waits)

    def due_at(self) -> float:
        if not self._waits:
            return math.inf
        return 0.0 if self._answered else self._look_at

    def add(self, attempt: Attempt, check: intake.Check) -> None:
        self._ask(attempt, check, partial(intake.check_key, attempt, check))
        self._look_at = 0.0

    def take_decided(self) -> list[tuple[Attempt, Outcome | None]]:
        self._answered, self._look_at = False, monotonic() + _LOOK_EVERY
        self._threads.expire()
        waits, self._waits = self._waits, []
        decided: list[tuple[Attempt, Outcome | None]] = []
        for wait in waits:
            attempt, kept, answer = wait.attempt, wait.check.kept, wait.answer
            if self._threads.busy_for(attempt.definition.name) > _STALLED:
                answer.cancel()  # Unless it is running.
            if attempt.interruption:
                answer.cancel()
                decided.append((attempt, attempt.ending("declined")))
            elif not answer.done():
                self._waits.append(wait)
            elif not answer.cancelled() and not answer.exception():
                decided.append((attempt, answer.result()))
            elif kept:
                decided.append((attempt, intake.reroute(attempt, kept)))
            elif answer.cancelled():
                lack = CannotStart("its key function is still busy with other jobs")
                decided.append((attempt, attempt.outcome(error=lack)))
            else:  # Judging a failure calls the task's backoff, which is the application's too.
                self._ask(attempt, wait.check, partial(attempt.outcome, error=answer.exception()))
        return decided

    def hand_back(self) -> list[Outcome]:
        waits, self._waits = self._waits, []
        for wait in waits:
            wait.answer.cancel()
        return [wait.attempt.ending("declined") for wait in waits]

    def _ask(self, attempt: Attempt, check: intake.Check, fn: Callable[[], Outcome | None]) -> None:
        answer = self._threads.submit(attempt.definition.name, fn)
        self._waits.append(_Wait(attempt, check, answer))
        answer.add_done_callback(self._note_answer)

    def _note_answer(self, answer: object) -> None:
        self._answered = True
        self._wake()
