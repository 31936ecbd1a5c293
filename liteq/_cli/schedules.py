"""`liteq schedules`."""

import shlex

import click

from liteq._admin.schedules import ScheduleInfo, bound, forecast, report
from liteq._admin.words import timing, weekday_and_moment
from liteq._cli.common import print_json, print_table, with_store
from liteq._client.app import App
from liteq._client.schedules import load_file
from liteq._errors import SchemaError
from liteq._util.checks import MAX_INT
from liteq._util.text import printable

_HEADINGS = ("NAME", "TASK", "WHEN", "SLOT", "STATE", "SKIPPED", "LAST", "NEXT")
_IN_A_TABLE = 100


@click.command()
@click.option("--schedule", "files", metavar="FILE", multiple=True, help="Load a YAML file too.")
@click.option(
    "--next",
    "firings",
    type=click.IntRange(1, 1000),
    default=3,
    metavar="N",
    help="How many firings to show. [3]",
)
@click.option("--prefix", default="", metavar="TEXT", help="Only names that start with this.")
@click.option("--after", default="", metavar="NAME", help="Only names that come after this.")
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_INT - 1),
    metavar="N",
    help=f"How many schedules to show. [{_IN_A_TABLE}; all with --json]",
)
@with_store
def schedules(
    app: App,
    as_json: bool,
    files: tuple[str, ...],
    firings: int,
    prefix: str,
    after: str,
    limit: int | None,
) -> None:
    """List schedules, each with its slot, last outcome and next firings."""
    core = app._core
    for path in files:
        load_file(core, path, any_task=not click.get_current_context().params["target"])
    limit = limit or (MAX_INT - 1 if as_json else _IN_A_TABLE)
    page = bound(prefix, "--prefix"), bound(after, "--after"), limit + 1
    try:
        found = report(core, firings, *page)
    except SchemaError as error:
        if not core.schedules:
            raise
        click.echo(printable(f"Shown as declared, with no history: {error}"), err=True)
        found = forecast(core, firings, *page)
    found, has_more = found[:limit], len(found) > limit
    if as_json:
        print_json(found)
    elif found:
        print_table(_HEADINGS, [line for info in found for line in _lines(info)])
    elif prefix or after:
        click.echo("No schedule matches.")
    else:
        click.echo("No schedules. Give --app or --schedule to see those that have not yet run.")
    if has_more:
        click.echo(printable(f"For more, add --after {shlex.quote(found[-1].name)}"), err=True)


def _lines(info: ScheduleInfo) -> list[tuple[object, ...]]:
    """One line for the schedule and its next firing, and one for each later firing."""
    slot = info.slot and f"{info.slot}{' (pinned)' if info.pinned else ''}"
    state = "paused" if info.paused else "active" if info.live else "no worker"
    state += " (stored)" if info.stored else ""
    last = info.last_job and f"job {info.last_job} {info.last_outcome or 'pruned'}"
    first, *later = [weekday_and_moment(firing) for firing in info.next_firings] or ["-"]
    facts = (info.name, info.task, timing(info.timing) or None, slot, state, info.skipped, last)
    return [(*facts, first), *((*[""] * len(facts), firing) for firing in later)]
