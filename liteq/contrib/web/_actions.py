"""The changes that a form can ask for. Each ends in a redirect, so a reload repeats nothing."""

from typing import cast
from urllib.parse import urlencode

from msgspec.structs import replace
from starlette.exceptions import HTTPException

from liteq._admin import bulk, schedules
from liteq._admin.filters import read_filter
from liteq._client.typed_in import read_value
from liteq._model.reports import JobFilter
from liteq._model.stored import read_extras
from liteq.contrib.web import _counted
from liteq.contrib.web._render import Page, Redirect, Visit, read_id


def change_job(visit: Visit) -> Redirect:
    action, job = _job_action(visit), visit.app.job(read_id(visit.path["id"]))
    store, path = visit.app._core.store, visit.back(f"/jobs/{job.id}")
    # The state that the page showed. Without it, "Run now" would revive a job cancelled since.
    where = read_filter({"ids": [job.id], "state": visit.fields.get("state")})
    rows = store.reports.jobs(where, 1)
    if rows and action != "purge" and "counted" not in visit.fields:
        effect = store.reports.effect(action, [job.id])
        if effect.dependants if action == "cancel" else effect.parents or effect.children:
            return Redirect(f"/confirm/{action}?{urlencode({'id': job.id, 'back': path})}")
    changes = bulk.apply(store, action, where, *_listed(visit, [job.id]))
    if not changes.changed:
        return Redirect(path, f"Nothing changed: {bulk.why_skipped(action, where)}.")
    forgotten = any(read_extras(row.extras).keep == 0 for _, row in rows)
    if action == "purge" or (action == "retry" and forgotten):  # Its page is gone, or soon will be.
        path = visit.last_list
    if changes.changed > 1 or changes.cascade or not rows:
        return Redirect(path, _notice(action, where, changes))
    if action == "cancel" and rows[0][0] == "running":
        return Redirect(path, f"Asked job {job.id} to stop.")
    return Redirect(path, f"{bulk.PAST[action]} job {job.id}.")


def confirm(visit: Visit) -> Page:
    action, store = _job_action(visit), visit.app._core.store
    job = visit.app.job(read_id(visit.fields["id"])).info() if "id" in visit.fields else None
    matching = (
        [job.id]
        if job
        else bulk.choose(store, action, replace(visit.where, before=None, above=None))
    )
    ids = bulk.first_of(action, matching, _counted.MOST)
    effect = store.reports.effect(action, ids)
    if job:
        fields = {"back": visit.back(f"/jobs/{job.id}")}
        fields |= {"state": job.state} if effect.changed else {}
    else:
        # `before` is for a process of an earlier version, which reads no list of jobs.
        before = str(ids[-1] + 1 if ids else 0)
        fields = {**visit.filters, "before": before, "back": visit.back(_list_of(visit))}
    fields["counted"] = _counted.pack(effect.changed)

    def form(relatives: list[int]) -> dict[str, str]:
        return fields | {"relatives": _counted.pack(sorted(relatives)[: _counted.MOST])}

    return Page(
        "confirm",
        {
            "action": action,
            "job": job,
            "effect": effect,
            "matching": len(matching),
            "considered": len(ids),
            "why_skipped": bulk.why_skipped(action, JobFilter()),
            "filters": visit.filters,
            "fields": form(effect.parents),
            "with_dependants": action == "retry" and form(effect.parents + effect.dependants),
        },
    )


def change_jobs(visit: Visit) -> Redirect:
    action, store, where = _job_action(visit), visit.app._core.store, visit.where
    # This raises if there is no filter. A bound on ids does not count as one.
    bulk.scopes(action, replace(where, before=None, above=None))
    unlisted = [] if "counted" in visit.fields else bulk.choose(store, action, where)
    changes = bulk.apply(store, action, where, *_listed(visit, unlisted))
    return Redirect(visit.back(_list_of(visit)), _notice(action, where, changes))


def ask_for_signal(visit: Visit) -> Page:
    job = visit.app.job(read_id(visit.fields.get("id", ""))).info()
    wait = visit.app._core.store.waits.current(job.id)
    if not (wait and wait.kind == "receive"):
        raise HTTPException(409, f"Job {job.id} is {job.state}, and waits for no signal.")
    # With the key, a form that is sent twice does not answer the job's next wait too.
    key = f"dashboard:{wait.number}:{wait.began_at}"
    return Page("signal", {"job": job, "name": wait.name, "key": key})


def send_signal(visit: Visit) -> Redirect:
    job, name = visit.app.job(read_id(visit.path["id"])), visit.fields.get("name", "")
    value = read_value(text) if (text := visit.fields.get("value", "").strip()) else None
    if job.signal(name, value, key=visit.fields.get("key")):
        return Redirect(f"/jobs/{job.id}", f"Sent {name!r} to job {job.id}.")
    return Redirect(f"/jobs/{job.id}", f"Nothing changed: job {job.id} has finished.")


def confirm_afresh(visit: Visit) -> Page:
    job = visit.app.job(read_id(visit.fields.get("id", "")))
    return Page("confirm_afresh", {"job": job.info(), "steps": len(visit.app.admin.steps(job))})


def start_afresh(visit: Visit) -> Redirect:
    job = visit.app.job(read_id(visit.path["id"]))
    # A form that is sent twice must not make the new run forget its steps too.
    if (state := job.info().state) in ("dead", "cancelled") and job.retry(forget_steps=True):
        return Redirect(f"/jobs/{job.id}", f"Job {job.id} starts afresh.")
    return Redirect(f"/jobs/{job.id}", f"Nothing changed: job {job.id} is {state}.")


def change_queue(visit: Visit) -> Redirect:
    name, path = visit.fields.get("name", ""), visit.back("/queues")
    if _action(visit, "pause", "resume") == "pause":
        visit.app.pause(name)
        return Redirect(path, f"Paused the queue {name}. Running jobs go on.")
    visit.app.resume(name)
    return Redirect(path, f"Resumed the queue {name}.")


def change_schedule(visit: Visit) -> Redirect:
    name = visit.fields.get("name", "")
    match _action(visit, "run", "pause", "resume"):
        case "run":
            return _run_schedule(visit, name)
        case "pause":
            visit.app.pause(schedule=name)
            return Redirect(visit.back("/schedules"), f"Paused the schedule {name}.")
    visit.app.resume(schedule=name)
    return Redirect(visit.back("/schedules"), f"Resumed the schedule {name}.")


def confirm_run(visit: Visit) -> Page:
    name = visit.fields.get("name", "")
    unfinished = schedules.overlapped(visit.app._core, name)
    job = None if unfinished is None else visit.app.job(unfinished).info()
    return Page("confirm_run", {"name": name, "job": job})


def _run_schedule(visit: Visit, name: str) -> Redirect:
    core = visit.app._core
    if "anyway" not in visit.fields and schedules.overlapped(core, name):
        return Redirect(f"/schedules/confirm/run?{urlencode({'name': name})}")
    job = visit.app.admin.run_now(name)
    extras = schedules.find(core, name)[1].job.extras
    # With keep=0, the job's page may be gone before the browser asks for it.
    path = "/schedules" if extras and extras.keep == 0 else f"/jobs/{job.id}"
    return Redirect(path, f"Enqueued a run of {name}, as job {job.id}.")


def _listed(visit: Visit, default: list[int]) -> tuple[list[int], list[int]]:
    """The jobs that a confirmation counted, and the relatives that are to be retried with them."""
    counted, relatives = visit.fields.get("counted"), visit.fields.get("relatives")
    ids = default if counted is None else _counted.unpack(counted)
    return ids, _counted.unpack(relatives) if relatives else []


def _notice(action: bulk.Action, where: JobFilter, changes: bulk.Changes) -> str:
    skipped = f" Skipped {len(changes.skipped):,}: {bulk.why_skipped(action, where)}."
    return bulk.summary(action, changes) + (skipped if changes.skipped else "")


def _list_of(visit: Visit) -> str:
    return f"/jobs?{urlencode(visit.filters)}"


def _job_action(visit: Visit) -> bulk.Action:
    return cast(bulk.Action, _action(visit, *bulk.PAST))


def _action(visit: Visit, *choices: str) -> str:
    if visit.path["action"] not in choices:
        raise HTTPException(404)
    return visit.path["action"]
