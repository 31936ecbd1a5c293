"""The pages that change nothing."""

from datetime import datetime

from liteq._admin import reach
from liteq._admin.details import details
from liteq._admin.details import in_full as texts_in_full
from liteq._admin.remedies import Reason, Remedies
from liteq._admin.status import live_workers, status
from liteq._client.info import as_datetime
from liteq._model.job import FINISHED
from liteq._model.worker import TASK_HISTORY
from liteq._util.checks import one_of
from liteq.contrib.web._charts import RANGES, charts
from liteq.contrib.web._drawings import picture, stretches
from liteq.contrib.web._render import Page, Visit, read_id, read_page

_GROUPS_ON_A_PAGE = 100
_SCHEDULES_ON_A_PAGE = 100
_EVENTS_ON_A_PAGE = 200


def overview(visit: Visit) -> Page:
    span = one_of(visit.fields.get("range", "10m"), "range", *RANGES)
    store = visit.app._core.store
    counts = store.reports.overview(visit.census)
    found = status(store, counts)
    drawn = charts(store, RANGES[span], found.at.timestamp())
    context = {"charts": drawn, "range": span, "ranges": RANGES, "no_worker": _no_worker(visit)}
    counted_at = as_datetime(counts.earliest)
    return Page("overview", {"status": found, "now": found.at, "counted_at": counted_at, **context})


def queues(visit: Visit) -> Page:
    counts = visit.app._core.store.reports.overview(visit.census)
    counted_at = as_datetime(counts.earliest)
    return Page("queues", {"queues": counts.queues, "counted_at": counted_at, "now": _now(visit)})


def workers(visit: Visit) -> Page:
    live = live_workers(visit.app._core.store)
    return Page("workers", {"workers": live, "now": _now(visit), "no_worker": _no_worker(visit)})


def schedules(visit: Visit) -> Page:
    prefix, after = visit.fields.get("prefix", ""), visit.fields.get("after", "")
    found = visit.app.admin.schedules(
        firings=1, prefix=prefix, after=after, limit=_SCHEDULES_ON_A_PAGE + 1
    )
    page = found[:_SCHEDULES_ON_A_PAGE]
    place = {"prefix": prefix, "after": after, "has_more": len(found) > len(page)}
    return Page("schedules", {"schedules": page, "now": _now(visit), **place})


def tasks(visit: Visit) -> Page:
    ranges = {name: seconds for name, seconds in RANGES.items() if seconds <= TASK_HISTORY}
    span = one_of(visit.fields.get("range", "10m"), "range", *ranges)
    found = visit.app.admin.tasks(over=ranges[span])
    return Page("tasks", {"tasks": found, "range": span, "ranges": ranges})


def in_full(visit: Visit) -> Page:
    job = visit.app.job(read_id(visit.path["id"]))
    texts = dict(zip(("Arguments", "Result"), texts_in_full(job), strict=True))
    return Page("values", {"id": job.id, "texts": texts})


def job(visit: Visit) -> Page:
    page = read_page(visit.fields.get("page", "1"))
    found = details(visit.app.job(read_id(visit.path["id"])), page)
    return Page(
        "job",
        {
            "job": found.info,
            "details": found,
            "finished": found.info.state in FINISHED,
            "live": any(job.state not in (*FINISHED, None) for job in found.workflow.jobs),
            "picture": picture(found.workflow),
            "stretches": stretches(found.timeline[-_EVENTS_ON_A_PAGE:]),
            "now": _now(visit),
        },
    )


def dead(visit: Visit) -> Page:
    groups = visit.app.admin.dead(limit=_GROUPS_ON_A_PAGE + 1)
    shown = groups[:_GROUPS_ON_A_PAGE]
    return Page("dead", {"groups": shown, "more": groups != shown, "now": _now(visit)})


def doctor(visit: Visit) -> Page:
    return Page("doctor", {"checks": visit.app.admin.doctor()})


def _no_worker(visit: Visit) -> Reason:
    return reach.no_worker(Remedies(visit.app._core))


def _now(visit: Visit) -> datetime:
    return as_datetime(visit.app._core.store.now())
