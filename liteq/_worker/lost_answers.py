"""A write that has failed may have been committed, and only its answer lost."""

from collections.abc import Sequence
from contextlib import suppress

from liteq._errors import StoreError
from liteq._model.job import ClaimResult, Outcome
from liteq._model.reports import JobFilter
from liteq._model.worker import Counter
from liteq._store.store import Store
from liteq._worker.attempt import Attempt
from liteq._worker.counters import Counters

_ROWS_PER_BATCH = 1000  # So that claims go on between them, however many queues have been busy.


class CounterBatches:
    """Owns the counters on their way to the store. A batch is sent unchanged until it is there."""

    def __init__(self, store: Store, worker_id: str) -> None:
        self.unsent: list[Counter] = []
        self.has_more = False  # The last batch was stored, and the next can follow at once.
        self._number = 1
        self._store = store
        self._worker_id = worker_id

    def send(self, counters: Counters, *, last: bool = False) -> None:
        self.has_more = False
        while (self.unsent or counters) and (last or not self.has_more):
            if not self.unsent:
                self.unsent = counters.rows()
                counters.clear()
            batch = self.unsent[:_ROWS_PER_BATCH]
            if not self._store.workers.add_counters(
                self._worker_id, batch, self._number, last=last
            ):
                return
            del self.unsent[:_ROWS_PER_BATCH]
            self.has_more, self._number = bool(self.unsent), self._number + 1


def correct_refusals(
    store: Store, worker: str, resent: Sequence[tuple[Attempt, Outcome]], result: ClaimResult
) -> None:
    """Correct `result` for outcomes that were refused only because an earlier try stored them."""
    refused = [(attempt, outcome) for attempt, outcome in resent if attempt.id in result.refused]
    if not refused:
        return
    with suppress(StoreError):  # The refusals then stand.
        found = store.reports.jobs(
            JobFilter(ids=tuple(attempt.id for attempt, _ in refused)), len(refused)
        )
        rows = {row.id: (state, row) for state, row in found}
        for attempt, outcome in refused:
            state, row = rows.get(attempt.id, (None, None))
            if row and row.crashes > attempt.claim.crashes + (outcome.verdict == "crashed"):
                continue  # A peer took it back.
            result.refused = [other for other in result.refused if other != attempt.id]
            if row and (state, row.worker, row.attempts) == ("dead", worker, attempt.claim.attempt):
                result.dead_ids.append(attempt.id)
