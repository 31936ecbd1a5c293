"""`liteq retry`, `cancel`, `purge`, `pause` and `resume`."""

import sys
from collections.abc import Callable

import click

from liteq._admin import bulk
from liteq._admin.remedies import Remedies
from liteq._admin.words import counted, some_of
from liteq._cli.common import print_json, say, with_store
from liteq._cli.filters import with_filter
from liteq._client.app import App
from liteq._errors import ConfigError, JobNotFound, did_you_mean
from liteq._model.reports import Effect, JobFilter
from liteq._util.checks import queue_name
from liteq._util.text import printable

_IDS_NAMED = 10


def _bulk_command(action: bulk.Action, help: str) -> click.Command:
    @click.command(action, help=help)
    @click.argument("ids", metavar="[ID]...", type=int, nargs=-1)
    @with_filter
    @click.option("--yes", "-y", is_flag=True, help="Do not ask before a change by filter.")
    @with_store
    def command(
        app: App,
        as_json: bool,
        where: JobFilter,
        yes: bool,
        with_parents: bool = False,
        with_dependants: bool = False,
        forget_steps: bool = False,
    ) -> None:
        if forget_steps:
            _start_afresh(app, where, as_json, has_relatives=with_parents or with_dependants)
            return
        store = app._core.store
        ids = bulk.choose(store, action, where)
        ids, relatives, effect = bulk.widen(
            store, action, where, ids, with_parents, with_dependants
        )
        if where.ids is None and not yes:
            related = {*relatives, *effect.children}
            states = " or ".join(str(scope.state) for scope in bulk.scopes(action, where))
            plan = f"{action} {counted(len(effect.changed), f'{states} job')} in {store.name}"
            if others := len(effect.dependants if action == "cancel" else related):
                noun = "dependant" if action == "cancel" else "related job"
                plan += f", and {counted(others, noun)}"
            _confirm(plan, len(effect.changed) + others)
            ids = effect.changed
        changes = bulk.apply(store, action, where, ids, relatives)
        _report(action, changes, as_json)
        if action == "retry" and changes.changed:
            _offer_relatives(app, ids, with_parents, with_dependants, effect)
        if changes.skipped:
            _report_skipped(app, changes.skipped, bulk.why_skipped(action, where))
            if where.ids is not None:
                sys.exit(1)

    return command


retry = _bulk_command("retry", "Run dead or cancelled jobs afresh, or delayed ones now.")
retry.params += [
    click.Option(["--with-parents"], is_flag=True, help="And their dead or cancelled ancestors."),
    click.Option(["--with-dependants"], is_flag=True, help="And the jobs that they cancelled."),
    click.Option(["--forget-steps"], is_flag=True, help="Run every step and wait again. By ID."),
]
cancel = _bulk_command("cancel", "Cancel jobs that have not finished.")
purge = _bulk_command("purge", "Delete finished jobs.")


def _start_afresh(app: App, where: JobFilter, as_json: bool, *, has_relatives: bool) -> None:
    if has_relatives or where.ids is None or where != JobFilter(ids=where.ids):
        raise click.UsageError("--forget-steps repeats the effects of steps. Give it only IDs.")
    known = {job.id for job in app.admin.jobs(ids=where.ids, limit=len(where.ids))}
    skipped = [id for id in where.ids if not (id in known and _restart(app, id))]
    changes = bulk.Changes(changed=len(where.ids) - len(skipped), skipped=skipped)
    _report("retry", changes, as_json)
    if skipped:
        why = "only a job that waits, or has failed, can start afresh, while its unique key is free"
        _report_skipped(app, skipped, why)
        sys.exit(1)


def _restart(app: App, id: int) -> bool:
    try:
        return app.job(id).retry(forget_steps=True)
    except (ConfigError, JobNotFound) as refusal:  # The jobs after it still get their turn.
        say(str(refusal), err=True)
        return False


def _offer_relatives(
    app: App, ids: list[int], with_parents: bool, with_dependants: bool, effect: Effect
) -> None:
    if effect.parents and not with_parents:
        trouble = "A job is cancelled again while one that it depends on is dead or cancelled."
        count, flag = len(effect.parents), "--with-parents"
    elif effect.dependants and not with_dependants:
        trouble = "Dependants that were cancelled stay so."
        count, flag = len(effect.dependants), "--with-dependants"
    else:
        return
    # By id, since a filter would not match the same jobs again.
    named = " ".join(map(str, ids)) if len(ids) <= _IDS_NAMED else "ID…"
    again = Remedies(app._core).command(f"retry {named} {flag}")
    say(f"{trouble} To retry {counted(count, 'such job')} too: `{again}`.", err=True)


def _confirm(plan: str, count: int) -> None:
    # Refused even for no jobs, so that a script fails on its first run, not when it matters.
    if not sys.stdin.isatty():
        raise ConfigError(f"This would {plan}, and there is no terminal to ask. Add --yes.")
    if count:
        click.confirm(printable(f"{plan[0].upper()}{plan[1:]}?"), abort=True, err=True)


def _report(action: bulk.Action, changes: bulk.Changes, as_json: bool) -> None:
    if as_json:
        print_json(changes)
    else:
        say(bulk.summary(action, changes))


def _report_skipped(app: App, skipped: list[int], why: str) -> None:
    named = skipped[:_IDS_NAMED]
    states = {job.id: job.state for job in app.admin.jobs(ids=named)}
    listed = [f"{job} ({states.get(job, 'no such job')})" for job in named]
    say(f"Skipped {some_of(listed, len(skipped))}: {why}.", err=True)


def _queue_or_schedule(command: Callable[..., None]) -> click.Command:
    schedule = click.option("--schedule", metavar="NAME", help="A schedule, in place of a queue.")
    queue = click.argument("queue", required=False)
    return click.command()(queue(schedule(with_store(command))))


@_queue_or_schedule
def pause(app: App, as_json: bool, queue: str | None, schedule: str | None) -> None:
    """Stop the jobs of queues (a, a,b or '*') from starting, or a schedule from firing."""
    _require_one(queue, schedule)
    queues = _listed(queue)
    known = _known_queues(app) if queues else set()
    if every := "*" in queues:
        queues = sorted({*known, *queues, "default"} - {"*"})
    if schedule is not None:
        app.pause(schedule=schedule)
    for name in queues:
        app.pause(name)
    if as_json:
        print_json({"queue": queue, "schedule": schedule, "paused": True})
    else:
        say(f"Paused {_subject(queues, schedule)}. Running jobs go on.")
    if every:
        say("A queue that is first used later is not paused.", err=True)
    elif known:
        for name in sorted(set(queues) - known):
            say(f"No job has used the queue {name!r} yet. {did_you_mean(name, known)}", err=True)


@_queue_or_schedule
def resume(app: App, as_json: bool, queue: str | None, schedule: str | None) -> None:
    """Undo a pause. '*' resumes every queue."""
    _require_one(queue, schedule)
    paused = {row.name for row in app._core.store.reports.queues() if row.paused}
    # `App.pause` takes any name, even one that reads as a list.
    queues = [queue] if queue and queue in paused else _listed(queue)
    if "*" in queues:
        queues = sorted(paused)
    if schedule is not None:
        app.resume(schedule=schedule)
    for name in queues:
        app.resume(name)
    if as_json:
        print_json({"queue": queue, "schedule": schedule, "paused": False})
        return
    resumed, left = [name for name in queues if name in paused], sorted(paused.difference(queues))
    if resumed or schedule is not None:
        say(f"Resumed {_subject(resumed, schedule)}.")
    elif not queues:
        say("No queue is paused.")
    for name in queues:
        if name not in paused:
            others = f" Paused now: {', '.join(left)}." if left else ""
            say(f"The queue {name!r} was not paused.{others}")


def _require_one(queue: str | None, schedule: str | None) -> None:
    if (queue is None) == (schedule is None):
        raise click.UsageError("Give either a queue's name or --schedule NAME.")


def _listed(queue: str | None) -> list[str]:
    """No queue's name has a comma or outer spaces. All are checked before any is changed."""
    if queue is None:
        return []
    names = [name for part in queue.split(",") if (name := part.strip())]
    return [queue_name(name) for name in dict.fromkeys(names or [queue])]


def _subject(queues: list[str], schedule: str | None) -> str:
    if schedule is not None:
        return f"the schedule {schedule!r}"
    return f"the queue{'s' * (len(queues) > 1)} {', '.join(map(repr, queues))}"


def _known_queues(app: App) -> set[str]:
    declared = {definition.queue for definition in app._core.definitions.values()}
    return declared | {row.name for row in app._core.store.reports.queues()}
