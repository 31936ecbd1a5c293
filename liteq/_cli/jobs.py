"""`liteq jobs` and `liteq show`."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import click
import msgspec

from liteq._admin import words
from liteq._admin.details import Details, details, in_full, listing
from liteq._admin.filters import is_ascending
from liteq._admin.remedies import Action, Remedies
from liteq._admin.timeline import Event
from liteq._cli.common import print_json, print_table, say, warn_if_moved, with_store
from liteq._cli.filters import with_filter
from liteq._client.app import App
from liteq._client.info import JobInfo, as_datetime
from liteq._model.reports import JobFilter
from liteq._util.checks import integer
from liteq._util.text import printable


@click.command()
@with_filter
@click.option("--limit", type=int, default=20, metavar="N", help="Jobs on a page. [20]")
@click.option("--before", type=int, metavar="ID", help="Only older jobs: the next page.")
@click.option("--above", type=int, metavar="ID", help="Only newer jobs.")
@click.option("--order", default="newest", help="Which come first: newest or oldest. [newest]")
@click.option("--count", is_flag=True, help="Print only how many match.")
@with_store
def jobs(app: App, as_json: bool, where: JobFilter, limit: int, order: str, count: bool) -> None:
    """List jobs, newest first."""
    store, ascending = app._core.store, is_ascending(order, "--order")
    if count:
        print_json(store.reports.count(where))
        warn_if_moved(app)
        return
    found = listing(app._core, where, integer(limit, "--limit", least=1) + 1, ascending=ascending)
    warn_if_moved(app)
    page = found[:limit]
    if as_json:
        print_json([_for_json(job) for job in page])
    elif not page:
        say("No job matches.")
    else:
        now = as_datetime(store.now())
        headings = ["ID", "STATE", "QUEUE", "TASK", "ATTEMPTS", "ENQUEUED", "ARGUMENTS", "ERROR"]
        print_table(headings, [_row(job, now) for job in page])
        if len(found) > limit:
            bound = "--above" if ascending else "--before"
            say(f"For the next page, add {bound} {page[-1].id}", err=True)


def _for_json(job: JobInfo) -> dict[str, object]:
    """Metadata can hold more than JSON can. Such an item is given as Python would spell it."""
    metadata: dict[str, object] = {}
    for name, value in job.metadata.items():
        try:
            metadata |= msgspec.json.decode(msgspec.json.encode({name: value}, enc_hook=str))
        except (TypeError, UnicodeEncodeError):
            metadata[printable(str(name))] = printable(repr(value))
    return vars(job) | {"metadata": metadata}


def _row(job: JobInfo, now: datetime) -> tuple[object, ...]:
    return (
        *(job.id, words.state(job), job.queue, job.task, job.attempts),
        words.relative(job.enqueued_at, now),
        _clip(job.arguments, 32) or None,
        job.error and _clip(job.error, 48),
    )


def _clip(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


@click.command()
@click.argument("id", type=int)
@click.option("--page", type=int, default=1, metavar="N", help="Of a large workflow. [1]")
@click.option("--full", is_flag=True, help="Do not shorten long arguments and results.")
@with_store
def show(app: App, as_json: bool, id: int, page: int, full: bool) -> None:
    """Show a job, and why it is not running."""
    warn_if_moved(app)  # First, since a job that was enqueued after the move is not found.
    found = details(app.job(id), integer(page, "--page", least=1))
    if full:
        arguments, result = in_full(app.job(id))
        found = replace(found, info=replace(found.info, arguments=arguments), result=result)
    job = found.info
    if as_json:
        steps = {event.name: event.detail for event in found.timeline if event.kind == "step"}
        extra = {"why": found.reasons, "steps": steps, "result": found.result}
        print_json(
            _for_json(job) | extra | {"workflow": found.workflow, "timeline": found.timeline}
        )
        return
    say(f"Job {job.id}: {job.task} ({words.state(job)})\n")
    for reason in found.reasons:
        say(printable(reason.text))
        if reason.advice:
            say(f"  {printable(reason.advice)}")
        for action in reason.actions:
            _print_action(action)
    click.echo()
    for name, value in _facts(found, as_datetime(app._core.store.now())):
        if value not in (None, ""):
            say(f"{name:<12}{printable(str(value))}")
    if not full and found.is_shortened:
        say("To see the arguments and the result whole, add --full.", err=True)
    if len(found.workflow.jobs) > 1:
        _print_workflow(found)
    if found.children:
        _print_children(found, Remedies(app._core))
    if len(found.timeline) > 1:
        _print_timeline(found.timeline)
    for failure in job.errors:
        when = f" at {words.moment(failure.at)}" if failure.at else ""
        say(f"\nAttempt {failure.attempt}{when}" if failure.attempt else f"\nEnded{when}")
        # Indented, so that a job's text cannot pass for a line of ours.
        say(textwrap.indent((failure.traceback or str(failure)).rstrip(), "  "))


def _facts(found: Details, now: datetime) -> Iterator[tuple[str, object]]:
    job = found.info
    yield from words.facts(job).items()
    yield "Result", found.result
    yield "Progress", job.progress and words.progress(*job.progress, job.progress_message)
    for name, at in words.times(job).items():
        yield name, f"{words.moment(at)} ({words.relative(at, now)})"


def _print_action(action: Action) -> None:
    say(printable(f"  {action.label}: {action.command}"))


def _print_workflow(found: Details) -> None:
    around = found.workflow
    sides = {"parent": around.parents, "dependant": around.dependants}
    say(f"\nWorkflow ({'; '.join(words.tally(by, noun) for noun, by in sides.items() if by)})")
    for job in around.jobs:
        depth = job.generation - around.jobs[0].generation
        branch = f"{'   ' * (depth - 1)}└─ " if depth else ""
        what = f"{job.task} ({job.state})" if job.state else "(no longer kept)"
        after = f", after {', '.join(map(str, job.parents))}" if job.parents else ""
        say(printable(f"{' ' if job.generation else '>'} {branch}{job.id} {what}{after}"))
    if around.pages > 1:
        say(f"  This is --page {around.page} of {around.pages}.")
    if found.revival:
        _print_action(found.revival)


def _print_children(found: Details, remedies: Remedies) -> None:
    counts = found.info.children
    say(f"\n{words.tally(counts, 'child', 'children')}")
    for child in found.children:
        say(printable(f"  {child.id} {child.task} ({child.state})"))
    if (more := sum(counts.values()) - len(found.children)) > 0:
        command = remedies.command(f"jobs --parent {found.info.id}")
        say(printable(f"  and {more:,} more: {command}"))


def _print_timeline(events: list[Event]) -> None:
    say("\nTimeline")
    for earlier, event in zip([events[0], *events], events, strict=False):
        gap = "" if event is earlier else f"+{words.span((event.at - earlier.at).total_seconds())}"
        what = f"{event.kind} {event.name or ''}".rstrip()
        if event.detail:
            is_value = event.kind in ("step", "signal")
            what += f" = {event.detail}" if is_value else f": {_clip(event.detail, 80)}"
        say(printable(f"  {words.moment(event.at)}  {gap:>8}  {what}"))
