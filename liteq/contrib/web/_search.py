"""The list of jobs, and the form that chooses them."""

from msgspec.structs import replace

from liteq._admin import bulk
from liteq._admin.details import listing
from liteq._admin.filters import is_ascending
from liteq._client.info import as_datetime
from liteq._model.job import STATES
from liteq.contrib.web._render import Page, Redirect, Visit, read_id

_JOBS_ON_A_PAGE = 50
_MOST_COUNTED_BY_DEFAULT = 1000


def jobs(visit: Visit) -> Page | Redirect:
    if "id" in visit.fields:
        return Redirect(f"/jobs/{read_id(visit.fields['id'].strip().removeprefix('#'))}")
    store, where = visit.app._core.store, visit.where
    ascending = is_ascending(visit.fields.get("order", "newest"))
    found = listing(visit.app._core, where, _JOBS_ON_A_PAGE + 1, ascending=ascending)
    page, unpaged = found[:_JOBS_ON_A_PAGE], replace(where, before=None, above=None)
    most = None if "count" in visit.fields else _MOST_COUNTED_BY_DEFAULT + 1
    is_whole = where == unpaged and len(found) == len(page)
    count = len(page) if is_whole else store.reports.count(unpaged, most)
    bound = "above" if ascending else "before"
    return Page(
        "jobs",
        {
            "jobs": page,
            "count": _MOST_COUNTED_BY_DEFAULT if count == most else count,
            "is_more": count == most,
            "order": "oldest" if ascending else None,
            "next": {bound: page[-1].id} if len(found) > len(page) else None,
            "place": {name: visit.fields.get(name) for name in ("before", "above")},
            "is_first": where == unpaged,
            "filters": visit.filters,
            "states": {state: state in where.states for state in STATES},
            "actions": [action for action in bulk.STATES_FOR if bulk.is_offered(action, where)],
            "now": as_datetime(store.now()),
        },
    )
