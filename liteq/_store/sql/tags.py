"""Tags: the application's own, and those by which liteq finds a job's dependants.

They have a table to themselves, which an earlier release leaves alone when it moves a job or
rewrites its extras. It also leaves them behind when it deletes the job. No search finds such a
tag, as ids are never used again, and pruning sweeps it away.
"""

from collections.abc import Collection, Iterable, Sequence

from liteq._model.stored import Extras
from liteq._store.sql import rows
from liteq._store.sql.tx import Plan, Row, Tx, column

# No tag of the application's has a tab, and every other character that one can have sorts later.
_OWN = "\t"
_THEIRS = "tag >= ' '"

# An expression on a row of liteq_jobs or liteq_dead_jobs.
HAS_ANY = f"(SELECT 1 FROM liteq_tags WHERE job = id AND {_THEIRS} LIMIT 1)"


def after(parent: int) -> str:
    """The tag of the jobs that depend on this one. Unlike a link, it outlasts their success."""
    return f"{_OWN}{parent}"


def extra_run(schedule: str) -> str:
    """The tag of a schedule's runs that began beside its last job, and so are not in its row."""
    return f"{_OWN}run {schedule}"


def insert(jobs: Iterable[tuple[int, Extras]]) -> Plan[None]:
    tagged = [
        (job, tag) for job, extras in jobs for tag in (*extras.tags, *map(after, extras.parents))
    ]
    yield from rows.insert("liteq_tags (job, tag)", tagged, "ON CONFLICT DO NOTHING")


def of(tx: Tx, ids: Sequence[int]) -> list[Row]:
    """The application's tags of these jobs, as (job, tag), in order."""
    query = f"SELECT job, tag FROM liteq_tags WHERE job IN (?*) AND {_THEIRS} ORDER BY job, tag"
    return tx.run(query, ids) if ids else []


def jobs_with(tx: Tx, tag: str, low: int, high: int, limit: int, *, ascending: bool) -> list[int]:
    """The first ids from either end, of those between `low` and `high`. Some jobs may be gone."""
    query = f"""SELECT job FROM liteq_tags WHERE tag || '' = ? AND job + 0 > ? AND job + 0 < ?
        ORDER BY job + 0 {"ASC" if ascending else "DESC"} LIMIT ?"""
    return column(tx.run(query, tag, low, high, limit))


def jobs_with_any(tx: Tx, tags: Collection[str]) -> list[int]:
    return column(tx.run("SELECT job FROM liteq_tags WHERE tag || '' IN (?*)", list(tags)))


def newest(tx: Tx, tags: Sequence[str]) -> list[int | None]:
    """The highest id with each tag."""
    query = "SELECT job FROM liteq_tags WHERE tag || '' = ? ORDER BY job + 0 DESC LIMIT 1"
    return [found[0][0] if found else None for found in tx.run_each(query, [(t,) for t in tags])]
