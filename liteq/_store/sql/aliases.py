"""The former names of tasks: those that this process declares, and those that workers do.

The store also remembers each rename, because a stored schedule outlasts the alias.
"""

from collections.abc import Container, Mapping

from liteq._store.sql import meta, workers
from liteq._store.sql.tx import Tx

_RENAMED = "renamed "


def renamed(tx: Tx, declared: Mapping[str, str]) -> dict[str, str]:
    """The present name for each former one, from workers' rows and then from this process."""
    found: dict[str, str] = {}
    for worker in reversed(workers.declarations(tx).values()):
        found |= worker.renamed
    return found | dict(declared)


def former_names(names: Mapping[str, str], task: str) -> tuple[str, ...]:
    return tuple(former for former, present in names.items() if present == task)


def remembered(tx: Tx) -> dict[str, str]:
    found = meta.read(tx).items()
    return {key.removeprefix(_RENAMED): name for key, name in found if key.startswith(_RENAMED)}


def remember(tx: Tx, names: Mapping[str, str]) -> None:
    # In one order, for two workers' row locks.
    for former, present in sorted(names.items() - remembered(tx).items()):
        meta.put(tx, _RENAMED + former, present)


def _later_names(renames: Mapping[str, str], name: str) -> list[str]:
    """The name, and each that followed it. A task may have been renamed back."""
    names = [name]
    while (later := renames.get(names[-1])) and later not in names:
        names.append(later)
    return names


def are_one_task(tx: Tx, name: str, other: str) -> bool:
    renames = remembered(tx)
    return not set(_later_names(renames, name)).isdisjoint(_later_names(renames, other))


def successors(tx: Tx, ours: Container[str]) -> dict[str, str]:
    """For each former name that is not among `ours`, the name under which its jobs will run."""
    renames = remembered(tx)
    unknown = [former for former in renames if former not in ours]
    peers = workers.declarations(tx).values() if unknown else ()
    served = {task for worker in peers for task in worker.tasks}
    found = {}
    for former in unknown:
        names = _later_names(renames, former)
        # After a rollback, the latest name is not the one that workers know.
        known = [n for n in names if n in ours] or [n for n in names if n in served] or names
        found[former] = known[-1]
    return found
