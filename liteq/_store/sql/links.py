"""Dependencies. A child is `blocked` until none of its links is pending.

A new child is nudged, and its parents are then marked as not plain. The end of a job that is not
plain is nudged too. Whichever comes second finds both the link and the finished parent.

The table of links is often empty when Postgres plans a statement, and then every index looks as
cheap as another. So the index by parent is on expressions, which no other index can serve.
"""

from collections.abc import Mapping
from itertools import groupby

from liteq._model.stored import read_extras
from liteq._store.sql import locks, nudges, queries, records
from liteq._store.sql.tx import Row, Tx, column

_LINKS_PER_PASS = 1000
_WORTH_A_STATEMENT = 10
_LOCKED_WAIT = 0.01
_ENDINGS = {"dead": "is dead", "cancelled": "was cancelled", None: "no longer exists"}

# Whether a link's parent is unfinished, whether it is plain, and its stage.
_PARENT = """(SELECT finished_at IS NULL FROM liteq_jobs WHERE id = parent),
    (SELECT plain FROM liteq_jobs WHERE id = parent),
    coalesce((SELECT stage FROM liteq_jobs WHERE id = parent),
        (SELECT 'dead' FROM liteq_dead_jobs WHERE id = parent))"""
_TO_PARENTS = f"""SELECT child, parent, {_PARENT} FROM liteq_links
    WHERE {{}} AND pending ORDER BY child, parent LIMIT ?""".format
_FROM_ENDED_PARENTS = f"""SELECT child, parent, {_PARENT} FROM liteq_links
    WHERE parent + 0 IN (?*) AND CAST(pending AS INTEGER) = 1
    AND (SELECT finished_at IS NULL FROM liteq_jobs WHERE id = parent) IS NOT TRUE LIMIT ?"""


def resolve(tx: Tx, jobs: Mapping[int, int], keep: float) -> bool:
    """Look at the links of these jobs, as children and as parents. Was any child released?

    Each job comes with the parent after which to go on, or 0 for a look at all of its links.
    """
    afresh = sorted(job for job, after in jobs.items() if not after)
    ended = _ended_parents(tx, afresh, 0) if afresh else []
    for child, after in jobs.items():
        if after and len(ended) < _LINKS_PER_PASS:
            ended += _ended_parents(tx, [child], after)
        elif after:
            nudges.later_parents(tx, child, after, tx.now)
    if afresh:
        ended += (more := tx.run(_FROM_ENDED_PARENTS, afresh, _LINKS_PER_PASS))
        if len(more) == _LINKS_PER_PASS:
            nudges.jobs(tx, set(afresh) - queries.unfinished(tx, afresh))
    # A caller's open transaction may be cancelling a child. It is tried again shortly.
    locked = locks.held_elsewhere(tx, sorted(set(column(ended))))
    nudges.jobs(tx, locked, at=tx.now + _LOCKED_WAIT)
    links = sorted({(row[0], row[1]): row[4] for row in ended if row[0] not in locked}.items())
    _settle(tx, [link for link, _ in links])
    return _move_children(tx, [(*link, stage) for link, stage in links], keep)


def _settle(tx: Tx, links: list[tuple[int, int]]) -> None:
    """Mark these links, which are in order, as no longer pending."""
    update = "UPDATE liteq_links SET pending = FALSE WHERE child = ? AND parent {} AND pending"
    single = []
    for child, group in groupby(links, key=lambda link: link[0]):
        if len(its := list(group)) >= _WORTH_A_STATEMENT:
            tx.run(update.format("IN (?*)"), child, [parent for _, parent in its])
        else:
            single += its
    tx.run_many(update.format("= ?"), single)


def _ended_parents(tx: Tx, children: list[int], after: int) -> list[Row]:
    """Take one page of these children's pending links, and leave nudges for the rest."""
    if after:
        page = tx.run(_TO_PARENTS("child = ? AND parent > ?"), *children, after, _LINKS_PER_PASS)
    else:
        page = tx.run(_TO_PARENTS("child IN (?*)"), children, _LINKS_PER_PASS)
    missed = _watch(tx, sorted({parent for _, parent, runs, plain, _ in page if runs and plain}))
    again: dict[int, tuple[int, float]] = {}
    if len(page) == _LINKS_PER_PASS:
        last_child, last_parent = page[-1][:2]
        again[last_child] = last_parent, tx.now
        nudges.jobs(tx, [child for child in children if child > last_child])
    for child, parent, *_ in reversed(page):
        if parent in missed:
            again[child] = parent - 1, tx.now + _LOCKED_WAIT
    for child, (parent, at) in again.items():
        nudges.later_parents(tx, child, parent, at)
    return [row for row in page if not row[2]]


def _watch(tx: Tx, parents: list[int]) -> set[int]:
    """Have these parents' ends leave a nudge. Returns those that are locked, or just ended."""
    if not parents:
        return set()
    # To wait for rows that a worker is finishing could deadlock.
    free = """SELECT id FROM liteq_jobs WHERE id IN (?*) AND finished_at IS NULL
        FOR NO KEY UPDATE SKIP LOCKED"""
    locked = column(tx.run(free, parents))
    tx.run("UPDATE liteq_jobs SET plain = FALSE WHERE id IN (?*)", locked)
    return set(parents).difference(locked)


def _move_children(tx: Tx, ended: list[Row], keep: float) -> bool:
    children = sorted({child for child, _, _ in ended})
    if not children:
        return False
    failed: dict[int, dict[int, str | None]] = {}
    for child, parent, stage in ended:
        if stage != "done":
            failed.setdefault(child, {})[parent] = stage
    free = tx.run(
        """SELECT id FROM liteq_jobs WHERE id IN (?*)
        AND (SELECT 1 FROM liteq_links WHERE pending AND child = id LIMIT 1) IS NULL""",
        children,
    )
    unblocked = set(column(free))
    changed = []
    for record in records.by_id(tx, sorted(unblocked.union(failed))):
        if record.stage != "blocked":
            continue
        broken = failed.get(record.id, {})
        if broken and (extras := read_extras(record.extras)).follows not in extras.parents:
            broken.pop(extras.follows or 0, None)  # It follows that one however it ends.
        if broken and not extras.regardless:
            parent, stage = broken.popitem()
            record.cancel(f"its parent, job {parent}, {_ENDINGS[stage]}", keep)
        elif record.id in unblocked:
            record.requeue(tx.now, record.due_at)
        else:
            continue
        changed.append(record)
    records.save(tx, changed)
    return any(record.stage == "ready" for record in changed)
