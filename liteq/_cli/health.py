"""`liteq health`."""

import socket
import threading
from concurrent.futures import Future
from functools import partial

import click

from liteq._admin.status import live_workers
from liteq._cli.common import print_json, say, with_store
from liteq._client.app import App
from liteq._errors import StoreError, StoreUnavailable
from liteq._store.sql.meta import MOVED_TO
from liteq._store.store import Store
from liteq._util.checks import seconds
from liteq._util.notation import parse_duration
from liteq._util.threads import fulfil

Verdict = tuple[bool, str]

_STUCK = "jobs that are past their timeout hold every slot"


@click.command()
@click.option("--worker", is_flag=True, help="Readiness: a worker on this host must be at work.")
@click.option(
    "--live",
    is_flag=True,
    help="Liveness: fail only if the store answers and this host's workers are dead or stuck.",
)
@click.option("--timeout", default="3", metavar="SECONDS", help="Wait this long for the store. [3]")
@with_store
def health(app: App, as_json: bool, worker: bool, live: bool, timeout: str) -> None:
    """Exit with 0 if the store can be used, and with 1 if not."""
    if worker and live:
        raise click.UsageError("Give --worker or --live, not both.")
    wait = seconds(parse_duration(timeout, "--timeout", short=True), "--timeout", positive=True)
    store = app._core.store
    try:
        healthy, detail = _ask(store, wait, worker=worker, live=live)
    except StoreError as error:
        # A restart cures nothing that is wrong with the store, and it would end running jobs.
        healthy, detail = live, f"{error} A restart would not help." if live else str(error)
    if as_json:
        print_json({"healthy": healthy, "detail": detail})
    else:
        say(f"{'ok' if healthy else 'failed'}: {detail}")
    if not healthy:
        raise click.exceptions.Exit(1)


def _ask(store: Store, wait: float, *, worker: bool, live: bool) -> Verdict:
    """In a thread that can be left behind, because a probe that hangs counts as failed."""
    answer: Future[Verdict] = Future()
    look = partial(_examine, store, worker=worker, live=live)
    threading.Thread(target=fulfil, args=(answer, look), name="liteq-health", daemon=True).start()
    try:
        return answer.result(min(wait, threading.TIMEOUT_MAX))
    except TimeoutError:
        raise StoreUnavailable(
            f"{store.name} gave no answer in {wait:g} s. Check the server and the network."
        ) from None


def _examine(store: Store, *, worker: bool, live: bool) -> Verdict:
    store.database.verify()
    if moved_to := store.database.meta().get(MOVED_TO):
        raise StoreError(f"The jobs of {store.name} have moved to {moved_to}. Use that DSN.")
    if not (worker or live):
        # It is the store that is asked about, so a probe of the application must not fail.
        stuck = [f"pid {w.pid} on {w.host}" for w in live_workers(store) if w.stuck]
        remark = f" But {_STUCK} in {', '.join(stuck)}." if stuck else ""
        return True, f"{store.name} answers.{remark}"
    host, now = socket.gethostname(), store.now()
    here = [row.record for row in store.workers.all() if row.profile.host == host]
    fresh = [record for record in here if now - record.heartbeat_at <= record.stale_after]
    if not here:
        return False, f"No worker on {host} is registered with {store.name}."
    age = max(0.0, now - max(record.heartbeat_at for record in here))
    if not fresh:
        return False, f"No worker on {host} has reported for {age:.0f} s."
    working = [each for each in live_workers(store) if each.host == host and each.slot]
    if worker and not working:
        return False, f"Every worker on {host} is stopping or has died."
    if working and all(each.stuck for each in working):
        return False, f"On {host}, {_STUCK}. Only a restart can end them."
    return True, f"A worker on {host} reported {age:.0f} s ago."
