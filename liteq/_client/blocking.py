"""Telling operators of a job that keeps its slot while it waits for another's result."""

import logging
import math
from contextlib import suppress
from time import monotonic

from liteq._client.context import current
from liteq._client.core import Core
from liteq._errors import StoreError
from liteq._model.reports import JobFilter
from liteq._model.waits import WaitKey

log = logging.getLogger("liteq.job")

_FIRST_LOOK, _LONGEST_PAUSE = 1.0, 30.0

ADVICE = "Have a job wait for others with current_job().gather(…), which holds no slot."


class Blocking:
    """Owns the stored note that a job is blocked in `result()`, made once the wait is long."""

    def __init__(self, core: Core, awaited: int) -> None:
        job = current.get(None)
        self._core, self._awaited = core, awaited
        self._claim = job._attempt.claim if job and job._attempt.core is core else None
        self._key = WaitKey("result", str(awaited))
        self._pause = _FIRST_LOOK
        self.look_at = monotonic() + self._pause if self._claim else math.inf
        self.recorded = False

    def look(self) -> None:
        """Record the wait, and warn if it is one of those that fill their worker."""
        assert self._claim is not None
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        self.look_at = monotonic() + self._pause
        with suppress(StoreError):
            if not self.recorded:
                self._core.store.waits.begin_blocking(self._claim.id, self._claim.token, self._key)
                self.recorded = True
            if obstacle := self._obstacle(self._claim.id):
                self.look_at = math.inf
                what = "Job %d (%s) waits in result() for job %d, which cannot start here: %s. %s"
                log.warning(what, self._claim.id, self._claim.task, self._awaited, obstacle, ADVICE)

    def end(self) -> None:
        if self._claim and self.recorded:
            with suppress(StoreError):
                self._core.store.waits.end_blocking(self._claim.id, self._key)

    def _obstacle(self, job_id: int) -> str | None:
        store = self._core.store
        found = store.reports.jobs(JobFilter(ids=(job_id, self._awaited)), 2)
        rows = {row.id: row for _, row in found}
        if not ((ours := rows.get(job_id)) and (theirs := rows.get(self._awaited))):
            return None
        if theirs.stage == "held" and theirs.gate == ours.gate:
            return "the waiting job has a place under the same limit"
        blocked = sum(worker == ours.worker for worker, _, _ in store.waits.blocked_in_results())
        slots = [w.profile.concurrency for w in store.workers.live() if w.record.id == ours.worker]
        if theirs.stage == "ready" and slots and blocked >= slots[0]:
            return f"all {blocked} of this worker's slots are held by jobs that wait so"
        return None
