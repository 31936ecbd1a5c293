"""An item of a batched task that waits for its batch to fill."""

from dataclasses import replace

from liteq._admin.remedies import Reason, Remedies, reason
from liteq._admin.status import WorkerInfo
from liteq._admin.words import counted, moment, span
from liteq._client.info import as_datetime
from liteq._model.reports import JobRow
from liteq._model.stored import read_extras
from liteq._store.store import Store


def filling(
    store: Store, remedies: Remedies, job: JobRow, takers: list[WorkerInfo], now: float
) -> Reason | None:
    """For a ready job, if none of the workers that could take it finds its batch due."""
    declared = store.workers.declarations()
    batchings = [declared[w.id].batches.get(job.task) for w in takers if w.id in declared]
    known = [batching for batching in batchings if batching]
    if not known or len(known) < len(batchings):
        return None
    size, max_wait = min(size for size, _ in known), min(wait for _, wait in known)
    ready, since = store.reports.ready_items(job, size)
    halved = (read_extras(job.extras).batch_size or size) < size
    if halved or since is None or ready >= size or since + max_wait <= now:
        return None
    due_at = since + max_wait
    start = remedies.start_worker(slot=job.pin)
    return reason(
        "batch",
        f"Its batch has {ready:,} of {counted(size, 'item')}. It starts when it is full, or at "
        f"{moment(as_datetime(due_at))}, in {span(due_at - now)}.",
        replace(start, label="Run it now, in a burst", command=f"{start.command} --burst"),
        advice="Wait, or lower the task's max_wait.",
    )
