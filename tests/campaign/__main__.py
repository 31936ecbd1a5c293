import os
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import click

from tests.campaign import checker, ledger, network, rewind, sabotage, stores, work
from tests.campaign.cluster import ClusterConductor
from tests.campaign.conductor import Conductor
from tests.campaign.replicated import Replicated

STORES = {"sqlite": stores.Sqlite, "postgres": stores.Postgres}


@click.command()
@click.argument("kind", type=click.Choice([*STORES, "cluster"]))
@click.option("--kills", default=20, help="Kill this many processes at random.")
@click.option("--jobs", default=10_000, help="Enqueue at least this many jobs.")
@click.option("--failovers", default=2, help="In a cluster. Every second one is asynchronous.")
@click.option("--pgbouncer", is_flag=True, help="In a cluster, connect through PgBouncer.")
@click.option("--seed", default=1, help="Fixes the faults and their order, though not the timing.")
@click.option(
    "--sabotage",
    "broken",
    type=click.Choice(list(sabotage.BY_NAME)),
    help="Break this mechanism, and succeed only if the checker objects.",
)
def main(kind, kills, jobs, failovers, pgbouncer, seed, broken):
    """Run mixed work through faults, then check the ledger against the store."""
    if kind == "cluster" and (reason := network.start_again_in_a_namespace()):
        print(f"Skipped, since no network namespace can be made here: {reason}")
        return
    folder = Path(tempfile.mkdtemp(prefix="liteq-campaign-"))
    folder.chmod(0o755)
    (disk := folder / "disk").mkdir(0o777)
    disk.chmod(0o777)
    os.environ[ledger.FOLDER] = str(folder)
    # Jobs' child processes import liteq, and each would have to compile it again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    breakage, symptom = sabotage.BY_NAME.get(broken, (None, None))
    began = time.monotonic()

    def progress(killed, acknowledged):
        print(f"{time.monotonic() - began:5.0f} s: {killed} kills, {acknowledged} jobs", flush=True)

    print(f"The ledger and the log are in {folder}", flush=True)
    with ExitStack() as stack:
        if kind == "cluster":
            net = stack.enter_context(network.Network())
            store = stack.enter_context(Replicated(disk, net, pgbouncer))
            conductor = ClusterConductor(store, net, failovers, seed=seed, sabotage=breakage)
        else:
            if not (mounted := stack.enter_context(stores.small_disk(disk, 1024 + jobs // 2500))):
                print("The disk will not be filled: that needs root, to mount a small one.")
            store = stack.enter_context(STORES[kind](disk))
            conductor = Conductor(store, mounted and disk, seed, breakage)
        os.environ["LITEQ_DSN"] = store.dsn
        stack.callback(work.jobs.close)
        with ledger.collecting(), closing(conductor):
            conductor.start()
            conductor.run(kills, jobs, progress)
            conductor.settle()
        with store.connect() as connection:
            lines = rewind.surviving(ledger.read(), os.getpid())
            check = checker.Checker(lines, checker.final_rows(connection))
        objections = check.objections()
        if damage := store.damage_report():
            objections["integrity"] = damage

    print(f"{len(check.acknowledged)} acknowledged jobs, in {time.monotonic() - began:.0f} s")
    for name, count in (*sorted(conductor.faults.items()), *sorted(check.figures.items())):
        print(f"{count:10} {name}")
    if recovery := check.recovery():
        print("From a kill to its job's next start: {:.2f} s, at most {:.2f} s".format(*recovery))
    for name, found in objections.items():
        print(f"OBJECTION, {name} ({len(found)}):", *found[:5], sep="\n  ")
    if not (symptom in objections if broken else not objections):
        sys.exit("The checker did not notice the sabotage." if broken else "A promise is broken.")
    print("The checker noticed the sabotage." if broken else "Every promise held.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
