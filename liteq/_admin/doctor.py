"""Looking for what is wrong with a store and its workers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from liteq._admin import inbox, reach, upgrades, waits
from liteq._admin.remedies import Reason, Remedies
from liteq._admin.status import WorkerInfo, live_workers
from liteq._admin.words import counted
from liteq._client.core import Core
from liteq._errors import LiteqError, SchemaError
from liteq._model.reports import JobFilter
from liteq._store.diagnostics import Check
from liteq._store.sql import meta
from liteq._store.store import Store


def examine(core: Core) -> list[Check]:
    remedies = Remedies(core)
    return [_naming_the_store(check, remedies) for check in _checks(core, remedies)]


def _naming_the_store(check: Check, remedies: Remedies) -> Check:
    remedy = check.remedy and remedies.completed(check.remedy)
    return replace(check, detail=remedies.completed(check.detail), remedy=remedy)


def _checks(core: Core, remedies: Remedies) -> list[Check]:
    store = core.store
    diagnostics = store.database.diagnostics()
    checks = diagnostics.check_setting()
    if any(check.level == "fail" for check in checks):
        return checks
    try:
        store.database.verify()
        checks.append(_schema(store))
        workers = live_workers(store)
        checks += diagnostics.check_store([worker.id for worker in workers])
        checks.append(_workers(store, remedies, workers))
        checks += upgrades.old_workers(core, workers)
        checks += waits.check_blocked(store, workers)
        checks += _overdue(remedies, workers)
        checks += list(_stranded(store, remedies, workers)) or [
            Check("stranded jobs", "ok", "none")
        ]
    except LiteqError as error:
        name = "schema" if isinstance(error, SchemaError) else "store"
        checks.append(Check(name, "fail", str(error)))
    return checks


def _schema(store: Store) -> Check:
    facts = store.database.meta()
    if target := facts.get(meta.MOVED_TO):
        return Check("schema", "fail", f"its jobs have moved to {target}", "Use that DSN.")
    if source := facts.get(meta.AWAITING):
        return Check("schema", "fail", f"a move from {source} is unfinished", "Run it again.")
    return Check("schema", "ok", f"version {facts['version']}")


def _workers(store: Store, remedies: Remedies, workers: list[WorkerInfo]) -> Check:
    live = {worker.id for worker in workers}
    lost = [row for row in store.workers.all() if row.record.id not in live]
    detail = f"{len(live)} live" + (f", {len(lost)} dead and not yet cleared away" if lost else "")
    if live:
        return Check("workers", "ok", detail)
    return Check("workers", "warn", detail, reach.no_worker(remedies).remedy)


def _overdue(remedies: Remedies, workers: list[WorkerInfo]) -> list[Check]:
    name = "overdue jobs"
    remedy = (
        f"See which: `{remedies.list_running().command}`. A thread cannot be killed, so restart "
        'the worker, and give such a task executor="process".'
    )
    return [
        Check(
            name,
            "fail" if worker.stuck else "warn",
            f"jobs that are past their timeout hold {worker.overdue} of "
            f"{counted(worker.concurrency, 'slot')} of pid {worker.pid} on {worker.host}",
            remedy,
        )
        for worker in workers
        if worker.overdue
    ] or [Check(name, "ok", "none")]


def _stranded(store: Store, remedies: Remedies, workers: list[WorkerInfo]) -> Iterator[Check]:
    name = "stranded jobs"
    queues = store.reports.queues()
    paused = {queue.name for queue in queues if queue.paused}
    stuck: Counter[Reason] = Counter()
    for queue, task, pin, jobs in store.reports.ready_lanes() if workers else ():
        takers = reach.takers(remedies, workers, queue, task, pin)
        if isinstance(takers, Reason) and queue not in paused:
            stuck[takers] += jobs
    for row in queues:
        if row.ready and row.paused:
            stuck[reach.paused(remedies, row.name)] += row.ready
        elif row.ready and not workers:  # This count has the delayed jobs that are due, too.
            stuck[reach.no_worker(remedies)] += row.ready
    for why, jobs in stuck.most_common():
        detail = f"{counted(jobs)} cannot start. {why.text}"
        yield Check(name, "warn" if why.cause == "paused" else "fail", detail, why.remedy)
    yield from inbox.stranded_rows(store, remedies, workers)
    if not workers and (held := store.reports.count(JobFilter(state="running"))):
        detail = f"{counted(held)} lost with a dead worker"
        yield Check(name, "fail", detail, reach.no_worker(remedies).remedy)
