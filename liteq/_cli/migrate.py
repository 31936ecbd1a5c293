"""`liteq migrate`."""

import click

from liteq._cli.common import print_json, say, with_store
from liteq._client.app import App
from liteq._errors import SchemaError
from liteq._store.schema import VERSION


@click.command()
@click.option("--sql", is_flag=True, help="Print the statements, without connecting.")
@click.option(
    "--from",
    "since",
    type=click.IntRange(0, VERSION),
    metavar="VERSION",
    help="With --sql: only what follows this schema version. [0]",
)
@click.option("--check", is_flag=True, help="Change nothing. Exit with 1 unless it is up to date.")
@with_store
def migrate(app: App, as_json: bool, sql: bool, since: int | None, check: bool) -> None:
    """Create liteq's tables, or bring them up to date."""
    if sql and check:
        raise click.UsageError("Give --sql or --check, not both.")
    if since is not None and not sql:
        raise click.UsageError("--from goes with --sql. A store knows its own version.")
    store = app._core.store
    if sql:
        _print_sql(store.database.migration_sql(since or 0), as_json)
        return
    try:
        applied = [] if check else store.database.migrate()
        version = int(store.database.meta()["version"])
    except SchemaError as error:
        if not as_json:
            raise
        print_json({"store": store.name, "current": False, "problem": str(error)})
        raise click.exceptions.Exit(1) from error
    if as_json:
        print_json({"store": store.name, "current": True, "version": version, "applied": applied})
    else:
        state = "was migrated to" if applied else "is up to date, at"
        say(f"{store.name} {state} schema version {version}.")


def _print_sql(statements: list[str], as_json: bool) -> None:
    if as_json:
        print_json(statements)
    elif statements:
        click.echo("\n\n".join(f"{statement};" for statement in statements))
