"""Why a job is not running."""

from collections.abc import Iterator

from liteq._admin import batches, reach, waits
from liteq._admin.endings import ending
from liteq._admin.limits import held
from liteq._admin.remedies import Reason, Remedies, reason
from liteq._admin.status import WorkerInfo, live_workers
from liteq._admin.words import counted, moment, span
from liteq._client.core import Core
from liteq._client.info import as_datetime, info_of
from liteq._model.job import FINISHED, State
from liteq._model.reports import JobRow, Obstacles
from liteq._model.stored import read_extras
from liteq._store.store import Store

_PARENTS_NAMED = 10


def explain(core: Core, state: State, job: JobRow) -> list[Reason]:
    """Everything that stands in the job's way, or else one line about its state."""
    store, remedies = core.store, Remedies(core)
    if state in FINISHED:
        return ending(store, remedies, state, job)
    workers = live_workers(store)
    wait = None if state == "ready" else store.waits.current(job.id)
    reasons = [waits.in_wait(store, remedies, job, wait)] if wait else []
    if state == "running":
        return [*_running(remedies, job, workers), *reasons]
    around = store.reports.obstacles(job)
    if state == "waiting" and not wait and job.due_at is not None and job.due_at > around.now:
        reasons.append(_time(remedies, job, job.due_at, around.now))
    if job.stage == "blocked" and not wait:
        reasons += _parents(store, remedies, job)
    if job.stage == "held":
        reasons += held(store, remedies, job, around)
    if around.paused:
        reasons.append(reach.paused(remedies, job.queue))
    takers = reach.takers(remedies, workers, job.queue, job.task, job.pin)
    if isinstance(takers, Reason):
        return [*reasons, takers]
    if reasons:
        return reasons
    if filling := batches.filling(store, remedies, job, takers, around.now):
        return [filling]
    return [waits.deadlock(store, remedies, takers) or _in_line(remedies, job, takers, around)]


def _running(remedies: Remedies, job: JobRow, workers: list[WorkerInfo]) -> Iterator[Reason]:
    if job.cancelling:
        yield reason(
            "cancelling",
            "It has been asked to stop, and will end as cancelled.",
            advice="A job in a thread cannot be interrupted, so it may run to its end first.",
        )
    holder = next((worker for worker in workers if worker.id == job.worker), None)
    if holder is None:
        text = f"Its worker, {job.worker}, is gone. Any live worker will take it back."
        yield reason("worker_lost", text, remedies.doctor() if workers else remedies.start_worker())
    elif job.overdue:
        process = reach.process_of(holder)
        yield reason(
            "overdue",
            f"It is running past its timeout in {process}, and a thread cannot be killed.",
            remedies.start_worker(slot=job.pin),
            advice=f"If it is stuck, stop {process}, and start another worker in its place. "
            'With executor="process", a timeout kills.',
        )
    else:
        yield reason("running", f"It is running, in {reach.process_of(holder)}.")


def _time(remedies: Remedies, job: JobRow, due_at: float, now: float) -> Reason:
    when = f"{moment(as_datetime(due_at))}, in {span(due_at - now)}"
    error = info_of("waiting", job).error
    text = f"Its next try is at {when}, after {error}" if error else f"Its time is {when}."
    if job.stage == "delayed":
        debounced = not error and read_extras(job.extras).debounce
        advice = "Each enqueue with its key puts it off, up to its max_wait." if debounced else None
        return reason("time", text, remedies.run_now(job.id), advice=advice)
    return reason("time", text, advice="It can be run early once its parents have finished.")


def _parents(store: Store, remedies: Remedies, job: JobRow) -> Iterator[Reason]:
    extras = read_extras(job.extras)
    parents = [parent for _, parent in sorted(store.reports.relatives(extras.parents).items())]
    broken = [p for p in parents if p.state in ("dead", "cancelled") and not extras.regardless]
    waited_for = broken or [parent for parent in parents if parent.state not in FINISHED]
    for parent in waited_for[:_PARENTS_NAMED]:
        subject = "It is about to be cancelled, since it needs" if broken else "It waits for"
        text = f"{subject} job {parent.id} ({parent.task}), which is {parent.state}."
        yield reason("parent", text, remedies.show(parent.id))
    if (more := len(waited_for) - _PARENTS_NAMED) > 0:
        yield reason("parent", f"The same goes for {counted(more, 'other job')}.")
    earlier = store.reports.relatives([extras.follows] if extras.follows else []).values()
    if unfinished := [job for job in earlier if job.state not in FINISHED]:
        text = f"It follows job {unfinished[0].id}, which has the same unique key and has started."
        yield reason("key", text, remedies.show(unfinished[0].id))
    elif not waited_for:
        yield reason("parent", "Its parents have finished, and a worker has yet to notice.")


def _in_line(
    remedies: Remedies, job: JobRow, takers: list[WorkerInfo], around: Obstacles
) -> Reason:
    ahead = f" It is behind {counted(around.ahead)} in its queue." if around.ahead else ""
    # No other worker could take a pinned job.
    actions = [remedies.list_running()] + [remedies.start_worker()] * (not job.pin)
    if all(worker.stuck for worker in takers):
        text = "Every worker that could take it is full of threads that are past their timeout."
        advice = f"If they are stuck, stop {reach.process_of(takers[0])}, and start another worker."
        return reason("busy", text + ahead, *actions, advice=advice)
    if all(w.running >= w.concurrency or w.id in around.in_quarantine for w in takers):
        running = counted(sum(worker.running for worker in takers))
        text = f"Every worker that could take it is busy, with {running} running.{ahead}"
        return reason("busy", text, *actions, advice="Wait, or raise the workers' --concurrency.")
    if job.crashes > 1:
        text = f"After {job.crashes} crashes it must run alone, once a worker has nothing running."
        return reason("crashes", text, *actions, advice="Wait for the running jobs to end.")
    text = f"Nothing holds it back, and a worker has room for it.{ahead}"
    advice = "It should start within seconds."
    if read_extras(job.extras).joins_waiting and not job.attempts:
        advice += " If an enqueue with connection= has joined it, that transaction must end first."
    return reason("next", text, remedies.doctor(), advice=advice)
