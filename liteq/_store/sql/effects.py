"""Foreseeing what a change to some jobs would do, to them and to their workflows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from liteq._model.reports import Effect, Relative
from liteq._store.sql import children, commands, relatives, waits
from liteq._store.sql.tx import Tx, column

_BROKEN = ("dead", "cancelled")


def of_cancel(tx: Tx, ids: Sequence[int]) -> Effect:
    changed = _among(tx, ids, "finished_at IS NULL")
    tree, level = set(changed), changed
    while level := children.unfinished(tx, level):
        tree.update(level)
    doomed = _descendants(tx, tree, lambda job: job.state == "waiting" and not job.regardless)
    return Effect(changed, sorted(tree.union(doomed).difference(changed)))


def of_purge(tx: Tx, ids: Sequence[int]) -> Effect:
    gone = {*_among(tx, ids, "finished_at IS NOT NULL"), *_dead(tx, ids)}
    needs = defaultdict(list)
    for parent, child in relatives.links(tx, gone):
        needs[child].append(parent)
    staying = [child for child in needs if child not in gone]
    while staying:
        kept = gone.intersection(needs[staying.pop()])
        gone -= kept
        staying += kept
    return Effect(sorted(gone))


def of_retry(tx: Tx, ids: Sequence[int], renamed: Mapping[str, str]) -> Effect:
    broken = {*_among(tx, ids, "stage = 'cancelled'"), *_dead(tx, ids)}
    parents, lost = _broken_ancestors(tx, {*broken, *_among(tx, ids, "stage = 'blocked'")})
    holders = commands.key_holders(tx, sorted(broken | parents), renamed)
    delayed = _among(tx, ids, "stage = 'delayed'")
    # A retry shortens no wait.
    changed = broken.union(delayed).difference(holders, waits.current(tx, delayed))
    parents.difference_update(holders)
    # Also jobs that were retried earlier: the dependants that they cancelled can still be revived.
    leading = parents.union(ids).difference(holders)
    dependants = _revivable(tx, leading, renamed)
    gathered = _revived_children(tx, changed | parents)
    return Effect(sorted(changed), dependants, sorted(parents), sorted(lost), holders, gathered)


def _revived_children(tx: Tx, ids: set[int]) -> list[int]:
    found, level = set[int](), sorted(ids)
    while level and (level := children.to_revive(tx, level)):
        found.update(level)
    return sorted(found - ids)


def _broken_ancestors(tx: Tx, ids: set[int]) -> tuple[set[int], set[int]]:
    """Those beyond these jobs that are dead or cancelled, and those that no longer exist."""
    seen, broken, lost = set(ids), set[int](), set[int]()
    level = list(relatives.look_up(tx, ids, with_parents=True).values())
    while parents := {id for job in level if not job.regardless for id in job.parents} - seen:
        seen |= parents
        found = relatives.look_up(tx, parents)
        level = [job for job in found.values() if job.state in _BROKEN]
        broken.update(job.id for job in level)
        lost |= parents - found.keys()
    return broken, lost


def _revivable(tx: Tx, leading: set[int], renamed: Mapping[str, str]) -> list[int]:
    """What the ends of these jobs cancelled, unless another parent would cancel it again."""
    cancelled = _descendants(tx, leading, lambda job: job.cancelled_by_parent)
    if not cancelled:
        return []
    keyed = commands.key_holders(tx, sorted(cancelled), renamed)
    others = {id for job in cancelled.values() for id in job.parents} - leading - cancelled.keys()
    sound = leading | {
        j.id for j in relatives.look_up(tx, others).values() if j.state not in _BROKEN
    }
    for id in sorted(cancelled):
        if id not in keyed and sound.issuperset(cancelled[id].parents):
            sound.add(id)
    return sorted(sound.intersection(cancelled))


def _descendants(
    tx: Tx, ids: Collection[int], follows: Callable[[Relative], bool]
) -> dict[int, Relative]:
    """The jobs beyond these that can be reached through jobs for which `follows` is true."""
    reached, found = set(ids), dict[int, Relative]()
    while linked := relatives.linked(tx, ids) - reached:
        ids = level = {
            job.id: job
            for job in relatives.look_up(tx, linked).values()
            # A job is also linked to the one that it follows under a unique key, but outlives it.
            if follows(job) and not reached.isdisjoint(job.parents)
        }
        reached.update(level)
        found |= level
    return found


def _among(tx: Tx, ids: Sequence[int], condition: str) -> list[int]:
    # Inside coalesce(), the condition cannot lead the planner to an index of all such jobs.
    query = f"SELECT id FROM liteq_jobs WHERE id IN (?*) AND coalesce({condition}, FALSE)"
    return sorted(column(tx.run(query, ids)))


def _dead(tx: Tx, ids: Sequence[int]) -> list[int]:
    return column(tx.run("SELECT id FROM liteq_dead_jobs WHERE id IN (?*)", ids))
