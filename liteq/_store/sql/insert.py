"""Inserting jobs of every kind. Each database also has a faster path for simple ones."""

from collections.abc import Sequence

from msgspec.structs import replace

from liteq._errors import ConfigError, JobNotFound
from liteq._model.job import Inserted
from liteq._model.stored import Extras, NewJob, read_extras
from liteq._store.sql import nudges, payloads, rows, tags, unique
from liteq._store.sql.tx import Plan, Row, Tx, column, follow

_UNLESS_KEY_IS_HELD = """ON CONFLICT (task, unique_key)
    WHERE unique_key IS NOT NULL AND finished_at IS NULL DO NOTHING"""


def insert(tx: Tx, jobs: Sequence[NewJob]) -> Inserted:
    # Two batches that take the same keys in different orders would deadlock, again on each retry.
    if sum(job.unique_key is not None for job in jobs) > 1:
        tx.serialize("unique keys")
    return follow(plan(jobs, tx.now), tx.run)


def plan(jobs: Sequence[NewJob], now: float) -> Plan[Inserted]:
    """Refusals come before the first write, so a caller's transaction is left as it was."""
    yield from _check_parents({parent for job in jobs for parent in rows.extras(job).parents})
    ids: list[int] = []
    stored = list(jobs)
    duplicates: set[int] = set()
    batch: list[Row] = []
    for position, job in enumerate(jobs):
        if job.unique_key is None:
            batch.append(rows.of(job, now))
            continue
        ids += yield from _insert_jobs(batch)
        batch = []
        job_id, existed, stored[position] = yield from _insert_unique(job, now)
        ids.append(job_id)
        if existed:
            duplicates.add(position)
        else:  # At once, since a later job of this batch may replace it.
            yield from rows.insert_payload(job_id, job)
    ids += yield from _insert_jobs(batch)

    new = [pair for at, pair in enumerate(zip(ids, stored, strict=True)) if at not in duplicates]
    for job_id, job in new:
        if job.unique_key is None and payloads.is_long(job):
            yield from rows.insert_payload(job_id, job)
    links = [(job_id, parent) for job_id, job in new for parent in rows.waits_for(job)]
    new_nudges: list[Row] = [(now, None, job_id) for job_id in dict.fromkeys(column(links))]
    gated = [(job.gate, job.priority) for _, job in new if job.gate]
    new_nudges += [(at, gate, None) for gate, at in nudges.due_times(gated, now).items()]
    # A debounced job stands for each of its enqueues, and has the tags of them all.
    joined = [(ids[at], rows.extras(jobs[at])) for at in sorted(duplicates)]
    tagged = [(job_id, Extras(tags=its.tags)) for job_id, its in joined if its.debounce]
    yield from tags.insert([*((job_id, job.extras) for job_id, job in new if job.extras), *tagged])
    yield from rows.insert("liteq_links (child, parent)", links)
    yield from rows.insert("liteq_nudges (due_at, gate, job)", new_nudges)
    return Inserted(ids, frozenset(duplicates))


def _check_parents(wanted: set[int]) -> Plan[None]:
    if not wanted:
        return
    ids = sorted(wanted)
    # The lock keeps pruning off a parent until the link to it is visible.
    found = yield "SELECT id, BYTES(extras) FROM liteq_jobs WHERE id IN (?*) FOR KEY SHARE", [ids]
    if missing := sorted(wanted.difference(column(found))):
        # One statement for both tables, as the job may be moving between them.
        found += yield (
            """SELECT id, BYTES(extras) FROM liteq_dead_jobs WHERE id IN (?*)
            UNION ALL SELECT id, BYTES(extras) FROM liteq_jobs WHERE id IN (?*)""",
            [missing, missing],
        )
    if missing := sorted(wanted.difference(column(found))):
        raise JobNotFound(
            f"after= names job {missing[0]}, which does not exist or was pruned. "
            "Enqueue parents first, and give them a `keep` that lasts until then."
        )
    for parent, extras in found:
        if read_extras(extras).keep == 0:
            raise ConfigError(
                f"after= names job {parent}, whose task has keep=0 and so leaves no trace of its "
                "success. Give that task a longer `keep`."
            )


def _insert_unique(job: NewJob, now: float) -> Plan[tuple[int, bool, NewJob]]:
    """The job's id, whether it existed, and the job as it was stored."""
    # The holder of the key can finish, or another appear, between the two statements.
    while True:
        holder, earlier = yield from unique.find(job, now)
        if holder is not None:
            return holder, True, job
        new = (
            job
            if earlier is None
            else replace(job, extras=replace(rows.extras(job), follows=earlier))
        )
        tail = f"{_UNLESS_KEY_IS_HELD} RETURNING id"
        if made := (yield from rows.insert(rows.INTO_JOBS, [rows.of(new, now)], tail)):
            return made[0][0], False, new


def _insert_jobs(batch: list[Row]) -> Plan[list[int]]:
    # Ids rise in the order of the rows, but RETURNING promises no order.
    return sorted(column((yield from rows.insert(rows.INTO_JOBS, batch, "RETURNING id"))))
