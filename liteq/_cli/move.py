"""`liteq move`."""

import dataclasses
import sys
from contextlib import ExitStack, closing

import click

from liteq._admin.remedies import Remedies
from liteq._cli.common import print_json, say
from liteq._client.app import App
from liteq._errors import ConfigError, SchemaError
from liteq._model.settings import StoreSettings
from liteq._store import open_database
from liteq._store.database import Database
from liteq._store.sqlite.known_driver import with_known_driver


@click.command()
@click.argument("source")
@click.argument("target", required=False)
@click.option("--schema", help="The Postgres schema that holds the tables.")
@click.option("--unfence", is_flag=True, help="Lift the fence from the one store that is named.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def move(source: str, target: str | None, schema: str | None, unfence: bool, as_json: bool) -> None:
    """Carry every job from the SQLite file SOURCE to the Postgres store TARGET.

    Stop the workers and run `liteq migrate` on TARGET first. SOURCE is fenced: from then on it
    refuses jobs and workers. After an interruption, run the same command again.
    """
    if unfence == (target is not None):
        raise click.UsageError("Give SOURCE and TARGET, or --unfence and one store.")
    with ExitStack() as stack:

        def store(dsn: str) -> Database:
            dsn = with_known_driver(dsn)
            # A fence that a power cut could undo would let both stores run the same jobs.
            settings = StoreSettings(dsn, durability="full", migrate=False, schema=schema)
            return stack.enter_context(closing(open_database(settings)))

        first, second = store(source), None if target is None else store(target)
        try:
            if second is None:
                _unfence(first, as_json)
            else:
                _require_tables(second)
                _move(first, second, as_json)
        except ImportError as error:
            raise ConfigError(
                f"`liteq move` needs psycopg 3 ({error}). Install the extra: liteq-jobs[postgres]."
            ) from error


def _require_tables(target: Database) -> None:
    try:
        target.meta()
    except SchemaError as error:
        # Bare, `liteq migrate` would go to the file that is being left.
        with closing(App(target.settings.dsn, schema=target.settings.schema)) as app:
            raise SchemaError(Remedies(app._core).completed(str(error))) from error


def _move(source: Database, target: Database, as_json: bool) -> None:
    from liteq._store.move.run import Move

    mover = Move(source, target)
    mover.fence()
    report = mover.report
    total = sum(report.rows.values())
    hidden = as_json or not sys.stderr.isatty()
    with click.progressbar(length=total, label="Moving", file=sys.stderr, hidden=hidden) as bar:
        mover.copy(bar.update)
    if as_json:
        print_json({"source": source.name, "target": target.name, **dataclasses.asdict(report)})
        return
    if not report.copied:
        say(f"{target.name} holds this move already. Nothing was copied.")
        return
    jobs = report.rows["liteq_jobs"] + report.rows["liteq_dead_jobs"]
    say(f"Moved {jobs:,} job(s), in {total:,} row(s), to {target.name}.")
    if report.recovered:
        say(f"Took back {len(report.recovered):,} job(s) that dead workers had left running.")
    if report.damaged:
        say(f"Escaped {report.damaged:,} damaged value(s). An unreadable job will go to dead.")
    say(f"{source.name} now refuses jobs and workers. Give the new DSN to all that used it.")


def _unfence(store: Database, as_json: bool) -> None:
    from liteq._store.move.run import unfence

    lifted = unfence(store)
    if as_json:
        print_json({"store": store.name, "lifted": lifted})
    else:
        say(f"Lifted the fence from {store.name}." if lifted else f"{store.name} has no fence.")
