"""Jobs with all that an operator is shown of them."""

from dataclasses import dataclass

from liteq._admin.explain import explain
from liteq._admin.remedies import Action, Reason, Remedies
from liteq._admin.searches import WHOLE
from liteq._admin.timeline import Event, timeline
from liteq._admin.workflow import PER_PAGE, Workflow, workflow
from liteq._client.core import Core
from liteq._client.info import JobInfo, info_of
from liteq._client.job import Job
from liteq._codec import preview_call, preview_value
from liteq._model.reports import JobFilter, Relative
from liteq._store.store import Store


@dataclass(frozen=True)
class Details:
    info: JobInfo
    reasons: list[Reason]
    workflow: Workflow
    revival: Action | None  # Retries the dependants that stayed cancelled when it was retried.
    timeline: list[Event]
    result: str | None
    children: list[Relative]  # A few: those that have failed or are running come first.

    @property
    def is_shortened(self) -> bool:
        return any(text.endswith("…") for text in (self.info.arguments, self.result or ""))


def details(job: Job[object], page: int = 1) -> Details:
    core = job._core
    state, row = job._row()
    info = info_of(state, row)
    around = workflow_of(core.store, info, page)
    revival = None
    left_behind = "cancelled" in around.dependants and state not in ("dead", "cancelled")
    if left_behind and (ids := core.store.reports.effect("retry", [job.id]).dependants):
        revival = Remedies(core).retry_with_dependants(job.id, len(ids), itself=False)
    result = None if row.result is None else preview_value(row.result)
    children = core.store.waits.notable_children(job.id, PER_PAGE) if info.children else []
    reasons = explain(core, state, row)
    return Details(info, reasons, around, revival, timeline(core.store, info), result, children)


def workflow_of(store: Store, job: JobInfo, page: int) -> Workflow:
    return workflow(store, Relative(job.id, job.task, job.state, job.parents), page)


def in_full(job: Job[object]) -> tuple[str, str | None]:
    """The arguments and any result, as text for people, however long."""
    row = job._row()[1]
    arguments = preview_call(row.payload or "", WHOLE)
    return arguments, None if row.result is None else preview_value(row.result, WHOLE)


def steps(store: Store, job_id: int) -> dict[str, str]:
    return {name: preview_value(result) for name, result in store.steps.load(job_id).items()}


def listing(core: Core, where: JobFilter, limit: int, *, ascending: bool = False) -> list[JobInfo]:
    """Long arguments stay in the store, since a page of them could fill the memory."""
    found = core.store.reports.jobs(where, limit, ascending=ascending)
    return [info_of(state, row, core) for state, row in found]
