import importlib
import multiprocessing
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import click

from benchmarks import chart, environment, groups, report, runner
from benchmarks.bench import Bench
from benchmarks.entrants import SETTINGS
from benchmarks.model import DATABASES, FULL, QUICK, Group, Measure, Trial
from tests.support.postgres import Server, find_binaries

GROUPS: list[Group] = [
    importlib.import_module(f"benchmarks.groups.{name}").GROUP for name in groups.NAMES
]
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@click.argument("names", nargs=-1, metavar="[GROUP|ROW|all]...")
@click.option("-d", "--database", type=click.Choice(list(DATABASES)), help="Only its rows.")
@click.option(
    "-c", "--contender", type=click.Choice(list(SETTINGS)), multiple=True, help="Run only these."
)
@click.option("-r", "--rounds", type=click.IntRange(1), help="[3; 1 with --quick]")
@click.option("--quick", is_flag=True, help="Only check that everything runs.")
@click.option("--list", "listing", is_flag=True, help="Print the names of the groups and rows.")
@click.option("--markdown", type=OUTPUT, help="Also write the report to this file.")
@click.option("--chart", "svg", type=OUTPUT, help="Draw the results against the targets, as SVG.")
def main(
    names: tuple[str, ...],
    database: str | None,
    contender: tuple[str, ...],
    rounds: int | None,
    quick: bool,
    listing: bool,
    markdown: Path | None,
    svg: Path | None,
) -> None:
    """Run liteq and its peers in turn, and compare them.

    Exits with 1 if a trial fails. A missed target is a result, not a failure.
    """
    if listing:
        for group in GROUPS:
            title = group.name if group.by_default else f"{group.name} (only when named)"
            print(title, *(measure.name for measure in group.measures), sep="\n  ")
        return
    for path in (markdown, svg):
        if path and not path.parent.is_dir():
            raise click.UsageError(f"There is no folder {str(path.parent)!r}.")
    scale, rounds = (QUICK, rounds or 1) if quick else (FULL, rounds or 3)
    plan = _plan(set(names or (["all"] if quick else [])), database, set(contender or SETTINGS))
    entrants = [trial.entrant for _, trials in plan for trial in trials]
    modules = {entrant.module for entrant in entrants}
    # Forking after the imports saves most of a run's time. huey_alone would hide psycopg from all.
    preload = [f"benchmarks.contenders.{name}" for name in sorted(modules - {"huey_alone"})]
    multiprocessing.set_forkserver_preload([*preload, "benchmarks.actor", "uvicorn"])

    parts: list[str] = []
    rows: list[report.Row] = []
    failed = False

    def say(text: str) -> None:
        parts.append(text)
        print(text, flush=True)

    with ExitStack() as stack:
        dsn = ""
        if any(entrant.database == "postgres" for entrant in entrants):
            if find_binaries() is None:
                raise click.UsageError("No Postgres server found. Install one, or add `-d sqlite`.")
            dsn = stack.enter_context(Server(fsync=True)).dsn
        say(report.heading(scale, {"Rounds": str(rounds)} | environment.describe(dsn)))
        if quick:
            say("This is a smoke run. Its figures mean nothing.\n")
        for group, trials in plan:
            start_method = "spawn" if group.measures_memory and not quick else "forkserver"
            with closing(Bench(scale, dsn, start_method)) as bench:
                results = runner.run(bench, group, trials, rounds)
            failed |= any(result.absence == runner.FAILED for result in results.values())
            table = [report.Row(measure, results) for measure in group.measures]
            say(report.section(group, table, scale))
            rows += table
    say(report.settings(modules))

    if markdown:
        markdown.write_text("\n".join(parts), encoding="utf-8")
    if svg:
        svg.write_text(chart.draw(rows), encoding="utf-8")
    raise SystemExit(int(failed))


def _plan(
    names: set[str], database: str | None, contenders: set[str]
) -> list[tuple[Group, list[Trial]]]:
    """The chosen groups, each with only its chosen rows, and the trials to run for them."""
    known = (_names(group, measure) for group in GROUPS for measure in group.measures)
    if unknown := names.difference(*known):
        raise click.UsageError(f"No group or row is named {min(unknown)!r}. See --list.")
    plan = []
    for group in GROUPS:
        measures = [
            measure
            for measure in group.measures
            if (names & _names(group, measure) if names else group.by_default)
            and database in (None, measure.subject.entrant.database)
        ]
        trials = [
            t for measure in measures for t in measure.trials if t.entrant.module in contenders
        ]
        if trials:
            plan.append((replace(group, measures=measures), trials))
    if not plan:
        raise click.UsageError("Those choices leave nothing to run. See --list.")
    return plan


def _names(group: Group, measure: Measure) -> set[str]:
    return {"all", group.name, measure.name}
