"""Which key function each task last had, so that a deploy which keeps it recomputes no key."""

from collections.abc import Mapping

from liteq._store.sql import meta, regate
from liteq._store.sql.tx import Tx

_PREFIX = "key_function "


def noted(tx: Tx) -> dict[str, str]:
    """These rows of liteq_meta, which `liteq move` takes along."""
    return {name: value for name, value in meta.read(tx).items() if name.startswith(_PREFIX)}


def note(tx: Tx, checksums: Mapping[str, str | None], again: bool) -> dict[str, int]:
    """For each task, the last job whose key may come from another function, or 0.

    `again` says that other code has been enqueueing since the last change was noted.
    """
    stored, newest = meta.read(tx), regate.last_job_id(tx)
    last_old = {}
    for task, checksum in sorted(checksums.items()):  # In one order, for two workers' row locks.
        name = _PREFIX + task
        known, _, last = stored.get(name, "").rpartition(" ")  # Several keys, several checksums.
        last_old[task] = int(last) if last.isdecimal() else 0
        if (known and known != checksum) or (again and last_old[task]):
            last_old[task] = newest
        if (value := f"{checksum or 'unknown'} {last_old[task]}") != stored.get(name):
            meta.put(tx, name, value)
    return last_old
