"""Keeping work going after the store's clock has been set back. It runs on the store thread."""

import logging
import math
from collections.abc import Iterator
from time import monotonic

from liteq._store.sql import step_back
from liteq._store.store import Store

log = logging.getLogger("liteq.worker")

_PAUSE = 0.002  # Lets other writers in between two passes.


class StepBack:
    """Owns how far this worker has come in bringing stored times back to the present."""

    def __init__(self, store: Store) -> None:
        self.due_at = 0.0
        self._database = store.database
        self._passes: Iterator[step_back.Pass] | None = None
        self._seen = False

    @property
    def busy(self) -> bool:
        return self.due_at != math.inf

    def begin(self) -> None:
        """Call it when this worker has itself seen the clock go back."""
        self.due_at, self._passes, self._seen = 0.0, None, True

    def make_pass(self) -> bool:
        """May it have made something due?"""
        passes, self._passes = self._passes, None  # After an error, it begins again.
        if passes is None and (self._seen or self._database.read(step_back.has_happened)):
            log.warning("The clock was set back. Delays and rate limits count anew from now.")
            passes, self._seen = step_back.passes(self._database.read), True
        if passes and (next_pass := next(passes, None)):
            self._database.write(next_pass)
            self.due_at, self._passes = monotonic() + _PAUSE, passes
            return True
        self.due_at, self._seen = math.inf, False
        return False
