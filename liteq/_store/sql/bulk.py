"""Changing those jobs that match a filter, with no moment between the look and the change."""

from collections.abc import Mapping
from typing import Literal

from liteq._model.reports import JobFilter
from liteq._store.sql import commands, prune, search
from liteq._store.sql.tx import Tx

Action = Literal["retry", "cancel", "purge"]


def change(
    tx: Tx,
    action: Action,
    where: JobFilter,
    relatives: tuple[int, ...],
    keep: float,
    renamed: Mapping[str, str],
) -> list[int]:
    """Returns the jobs that were changed. A retry also revives `relatives`, matching or not."""
    if action == "purge":
        return prune.purge(tx, search.lock_ids(tx, where))
    tx.serialize("advance")  # Before any row is locked, as everywhere else.
    ids = search.lock_ids(tx, where)
    if action == "cancel":
        return commands.cancel(tx, ids, keep)
    if relatives:
        ids += search.lock_ids(tx, JobFilter(ids=relatives, state="dead"))
        ids += search.lock_ids(tx, JobFilter(ids=relatives, state="cancelled"))
    return commands.retry(tx, sorted(ids), renamed)[0]
