"""`liteq signal`."""

import click

from liteq._cli.common import print_json, say, with_store
from liteq._client.app import App
from liteq._client.typed_in import read_value
from liteq._errors import ConfigError


@click.command()
@click.argument("id", type=int)
@click.argument("name")
@click.argument("value", required=False)
@click.option("--key", metavar="KEY", help="Drop it if an earlier one of its name had this key.")
@with_store
def signal(app: App, as_json: bool, id: int, name: str, value: str | None, key: str | None) -> None:
    """Send a signal to a job. Its value is JSON if it can be, and else text."""
    job = app.job(id)
    awaited = app._core.store.waits.current(id)
    if not job.signal(name, None if value is None else read_value(value), key=key):
        raise ConfigError(f"Job {id} is {job.info().state}, so it takes no signal.")
    if as_json:
        print_json({"id": id, "name": name})
        return
    say(f"Sent {name!r} to job {id}.")
    if awaited and awaited.kind == "receive" and awaited.name != name:
        say(f"It waits for {awaited.name!r}, so this one is kept for later.", err=True)
