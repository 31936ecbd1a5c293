"""Reading a workflow: the parents and dependants of jobs."""

from collections.abc import Collection

from liteq._model.reports import Relative
from liteq._model.stored import read_extras, read_failures
from liteq._store.sql import tags
from liteq._store.sql.queries import state_of
from liteq._store.sql.tx import Tx, column

_HAS_PARENTS = '%"parents":[%'
_NEARBY = 1000

_LOOK_UP = """SELECT id, task, stage, CAST(due_at AS FLOAT), BYTES(extras),
        CASE WHEN stage = 'cancelled' THEN BYTES(errors) END
    FROM liteq_jobs WHERE id IN (?*) {0}
    UNION ALL SELECT id, task, 'dead', NULL, BYTES(extras), NULL
    FROM liteq_dead_jobs WHERE id IN (?*) {0}""".format


def look_up(tx: Tx, ids: Collection[int], *, with_parents: bool = False) -> dict[int, Relative]:
    """Those of these jobs that exist or, `with_parents`, that depend on another."""
    if not ids:
        return {}
    params = [list(ids), _HAS_PARENTS] if with_parents else [list(ids)]
    query = _LOOK_UP("AND extras LIKE ?" if with_parents else "")
    found = {}
    for job, task, stage, due_at, stored, errors in tx.run(query, *params, *params):
        extras, last = read_extras(stored), read_failures(errors)[-1:]
        by_parent = any(failure.message.startswith("its parent, job ") for failure in last)
        state = state_of(stage, due_at, tx.now)
        found[job] = Relative(job, task, state, extras.parents, extras.regardless, by_parent)
    return found


def links(tx: Tx, parents: Collection[int]) -> list[tuple[int, int]]:
    """As (parent, child). A child that has succeeded has no link."""
    query = "SELECT parent, child FROM liteq_links WHERE parent + 0 IN (?*)"
    return tx.run(query, list(parents)) if parents else []


def linked(tx: Tx, parents: Collection[int]) -> set[int]:
    return {child for _, child in links(tx, parents)}


def dependants(tx: Tx, parents: Collection[int]) -> set[int]:
    """In any state. Some may have been deleted by an earlier release."""
    tagged = tags.jobs_with_any(tx, [tags.after(parent) for parent in parents])
    return linked(tx, parents).union(tagged, _untagged_dependants(tx, parents))


def dependants_and_children(tx: Tx, parent: int) -> set[int]:
    gathered = column(tx.run("SELECT child FROM liteq_children WHERE job = ?", parent))
    # A job is also linked to the one that it follows under a unique key.
    found = look_up(tx, dependants(tx, [parent])).values()
    return {job.id for job in found if parent in job.parents}.union(gathered)


def _untagged_dependants(tx: Tx, parents: Collection[int]) -> list[int]:
    """An earlier release writes no tags. Its dependants that succeeded are looked for nearby."""
    query = "SELECT id, BYTES(extras) FROM liteq_jobs WHERE id > ? AND id <= ? AND extras LIKE ?"
    spans, reached = [], 0
    for parent in sorted(parents):
        spans.append((max(parent, reached), reached := parent + _NEARBY, _HAS_PARENTS))
    wanted = set(parents)
    return [
        job
        for found in tx.run_each(query, spans)
        for job, extras in found
        if not wanted.isdisjoint(read_extras(extras).parents)
    ]
