"""What a job that is in a wait is waiting for, and which workers wait for results."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from liteq._admin.remedies import Reason, Remedies, reason
from liteq._admin.status import WorkerInfo
from liteq._admin.words import counted, moment, span, tally
from liteq._client.blocking import ADVICE
from liteq._client.info import as_datetime
from liteq._model.job import FINISHED
from liteq._model.reports import JobRow
from liteq._model.waits import WaitRow
from liteq._store.diagnostics import Check
from liteq._store.store import Store

_NAMED = 3


def in_wait(store: Store, remedies: Remedies, job: JobRow, wait: WaitRow) -> Reason:
    now = store.now()
    since = f"since {moment(as_datetime(wait.began_at))}, for {span(now - wait.began_at)}"
    until = wait.until and f"{moment(as_datetime(wait.until))}, in {span(wait.until - now)}"
    if wait.kind == "sleep":
        text = f"It has been in the sleep {wait.name!r} {since}. It wakes at {until}."
        return reason("sleep", text, advice="A retry does not shorten a sleep.")
    if wait.kind == "receive":
        text = f"It has waited for the signal {wait.name!r} {since}."
        text += f" It gives up at {until}." if until else ""
        others = {signal.name for signal in store.waits.pending_signals(job.id)} - {wait.name}
        if others:  # One of them may be misspelt.
            text += f" It has signals of other names: {', '.join(map(repr, sorted(others)[:10]))}."
        command = f"{remedies.command('signal')} {'-- ' * wait.name.startswith('-')}{job.id}"
        advice = f"To send it, with a value at the end: `{command} {shlex.quote(wait.name)}`."
        return reason("signal", text, advice=advice)
    if wait.kind == "gather":
        text = f"It has waited for the children of {wait.name!r} {since}."
        text += f" It has {tally(job.children or {}, 'child', 'children')}."
        shown = store.waits.notable_children(job.id, _NAMED)
        actions = [remedies.show(child.id) for child in shown if child.state not in FINISHED]
        return reason("children", text, *actions)
    text = f"It has held its slot {since}, to wait in result() for job {wait.name}."
    return reason("result", text, remedies.show(int(wait.name)), advice=ADVICE)


def blocked_jobs(store: Store) -> dict[str, list[int]]:
    """For each worker, the jobs that hold its slots to wait for other jobs' results."""
    blocked = defaultdict(list)
    for worker, job, _ in store.waits.blocked_in_results():
        blocked[worker].append(job)
    return blocked


def deadlock(store: Store, remedies: Remedies, takers: list[WorkerInfo]) -> Reason | None:
    blocked = blocked_jobs(store)
    if not all(len(blocked[worker.id]) >= worker.concurrency for worker in takers):
        return None
    jobs = sorted(job for worker in takers for job in blocked[worker.id])
    return reason(
        "result",
        f"Every worker that could take it is full of jobs that wait in result(): {len(jobs):,}.",
        *(remedies.show(jobs[0]), remedies.start_worker()),
        advice=ADVICE,
    )


def check_blocked(store: Store, workers: list[WorkerInfo]) -> Iterator[Check]:
    blocked = blocked_jobs(store)
    for worker in workers:
        if jobs := blocked[worker.id]:
            yield Check(
                "waits for results",
                "fail" if len(jobs) >= worker.concurrency else "warn",
                f"{len(jobs):,} of worker {worker.id}'s {counted(worker.concurrency, 'slot')} "
                f"held by jobs that wait in result(), such as job {min(jobs)}",
                ADVICE,
            )
