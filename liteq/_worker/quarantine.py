"""Running a job alone, to learn whether it is the one that keeps killing its worker."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import monotonic

from liteq._errors import StoreError
from liteq._model.job import Outcome, ProgressUpdate
from liteq._store.store import Store
from liteq._worker.attempt import Attempt

CRASHES_BEFORE_ALONE = 2

_FIRST_WAIT, _LONGEST_WAIT = 5.0, 40.0  # For the worker's other jobs to end.


def _is_suspect(crashes: int, attempt: Attempt) -> bool:
    # A job in a child process is alone already, unless the worker has gone down with it.
    return crashes >= CRASHES_BEFORE_ALONE + attempt.definition.in_child_process


class Quarantine:
    """Owns the one suspect that a worker holds. While it holds one, the worker claims nothing."""

    def __init__(self, store: Store, start: Callable[[list[Attempt]], None]) -> None:
        self.suspect: Attempt | None = None
        self._store = store
        self._start = start
        self._started = False
        self._gives_up_at = 0.0
        self._wait = _FIRST_WAIT

    @property
    def waiting(self) -> Attempt | None:
        """The suspect, if it has not started."""
        return None if self._started else self.suspect

    def screen(self, attempts: list[Attempt]) -> tuple[list[Attempt], list[Outcome]]:
        """Hold the first suspect among these. Returns what may start, and what is handed back."""
        suspects = [a for a in attempts if a.claim.crashes and _is_suspect(a.claim.crashes, a)]
        if suspects:
            with suppress(StoreError):
                crashes = self._store.workers.unexplained_crashes([a.id for a in suspects])
                suspects = [a for a in suspects if _is_suspect(crashes.get(a.id, 0), a)]
        if not suspects:
            return attempts, []
        if self.suspect is None:
            self.suspect, self._started = suspects[0], False
            self._gives_up_at = monotonic() + self._wait
        # To start the others would only keep it waiting.
        return [], [
            attempt.ending("declined") for attempt in attempts if attempt is not self.suspect
        ]

    def review(self, claimed: Mapping[tuple[int, int], Attempt], claiming: bool) -> Outcome | None:
        """Start the suspect, hand it back or see that it has ended, as the moment requires."""
        suspect = self.suspect
        assert suspect is not None
        if self._started:
            if suspect.key not in claimed:
                self.suspect = None
        elif suspect.interruption or not claiming:
            self.suspect = None
            return suspect.ending("declined")
        elif len(claimed) == 1:
            self._store.jobs.update_progress([ProgressUpdate(*suspect.key, alone=True)])
            suspect.report(logging.WARNING, "runs alone after %d crashes", suspect.claim.crashes)
            self._started, self._wait = True, _FIRST_WAIT
            self._start([suspect])
        elif monotonic() < self._gives_up_at:
            pass
        elif self._wait < _LONGEST_WAIT:  # The others run on, and must not stall the queue.
            self.suspect = None
            self._wait *= 2
            return suspect.ending("declined", delay=self._wait)
        else:
            # If it kills this worker, the next one starts with nothing else running.
            suspect.report(logging.WARNING, "runs beside others, which have not ended in time")
            self.suspect, self._wait = None, _FIRST_WAIT
            self._start([suspect])
        return None
