"""`liteq status`."""

from datetime import datetime

import click

from liteq._admin.reach import no_worker
from liteq._admin.remedies import Remedies
from liteq._admin.status import WorkerInfo
from liteq._admin.tasks import TaskStats, read_span
from liteq._admin.words import percentile, rate, relative, span
from liteq._cli.common import print_json, print_table, say, warn_if_moved, with_store
from liteq._client.app import App
from liteq._util.notation import parse_duration


@click.command()
@click.option("--over", default="10m", metavar="10m", help="For the tasks' figures. Up to 1h.")
@with_store
def status(app: App, as_json: bool, over: str) -> None:
    """Show the counts, the queues, the tasks and the live workers."""
    lately = read_span(parse_duration(over, "--over"), "--over")
    found, tasks = app.admin.status(), app.admin.tasks(over=lately)
    warn_if_moved(app)
    if as_json:
        print_json(vars(found) | {"tasks": tasks})
        return
    say(found.store)
    say(", ".join(f"{count:,} {state}" for state, count in found.counts.items()))
    if found.queues:
        click.echo()
        print_table(
            ["QUEUE", "WAITING", "READY", "RUNNING", "DEAD", "OLDEST READY", ""],
            [
                (
                    *(queue.name, queue.waiting, queue.ready, queue.running, queue.dead),
                    None if queue.oldest_ready_age is None else span(queue.oldest_ready_age),
                    "paused" if queue.paused else "",
                )
                for queue in found.queues
            ],
        )
    if tasks:
        click.echo()
        times = ["MEDIAN WAIT", "95% WAIT", "MEDIAN RUN", "95% RUN"]
        print_table(
            [f"TASK (LAST {span(lately)})", "RUNS", "PER MINUTE", "FAILURES", "DEATHS", *times],
            map(_task_row, tasks),
        )
    click.echo()
    if not found.workers:
        why = no_worker(Remedies(app._core))
        say(f"{why.text} {why.remedy}")
        return
    print_table(
        ["WORKER", "SLOT", "HOST", "PID", "BUSY", "QUEUES", "UP", "SEEN"],
        [_worker_row(worker, found.at) for worker in found.workers],
    )


def _task_row(task: TaskStats) -> tuple[object, ...]:
    times = (task.wait_median, task.wait_p95, task.run_median, task.run_p95)
    counts = (task.runs, rate(task.per_minute), task.failures, task.deaths)
    return (task.name, *counts, *map(percentile, times))


def _worker_row(worker: WorkerInfo, now: datetime) -> tuple[object, ...]:
    overdue = f" ({worker.overdue} overdue)" if worker.overdue else ""
    return (
        *(worker.id, worker.slot or "stopping", worker.host, worker.pid),
        f"{worker.running}/{worker.concurrency}" + overdue,
        ",".join(worker.queues or ["all"]),
        span((now - worker.started_at).total_seconds()),
        relative(worker.heartbeat_at, now),
    )
