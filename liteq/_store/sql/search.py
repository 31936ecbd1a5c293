"""Finding the ids of the jobs that match a filter."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from liteq._model.job import EARLIER, State
from liteq._model.reports import JobFilter, JobRow, Search
from liteq._store.sql import payloads, queries, relatives, tags
from liteq._store.sql.tx import Row, Tx, column

# The index of a state is not in the order of ids. Up to this many jobs, a page is sorted from it.
# With more, it is quicker to walk along the ids.
_FEW = 20_000
_LONGEST_STRIDE = 5000
_BODIES_AT_ONCE = 50
_NO_BOUND = 2**63 - 1

# As text for SQL to look through, and as it is read.
_SEARCHED = {
    "arguments": (payloads.TEXT, payloads.BYTES),
    "extras": ("extras", "BYTES(extras)"),
    "errors": ("errors", "BYTES(errors)"),
}


class _Source(NamedTuple):
    """Some of the jobs that match a filter. No job is in two sources."""

    dead: bool
    condition: str
    params: list[object]
    key: str = "id"

    @property
    def rows(self) -> str:
        return f"FROM {'liteq_dead_jobs' if self.dead else 'liteq_jobs'} WHERE {self.condition}"


def jobs(
    tx: Tx, where: JobFilter, limit: int, bodies: bool, ascending: bool
) -> list[tuple[State, JobRow]]:
    found: list[tuple[State, JobRow]] = []
    pages: Iterable[list[int]] = _pages(tx, where, limit, ascending)
    if where.ids is not None and where == JobFilter(ids=where.ids):
        pages = [sorted(where.ids, reverse=not ascending)]
    for page in pages:
        while page and len(found) < limit:
            wanted, page = page[: limit - len(found)], page[limit - len(found) :]
            read = queries.jobs(tx, wanted, bodies)
            # A job may have moved on since its id was found.
            still = [job for job in read if not where.states or job[0] in where.states]
            found += reversed(still) if ascending else still
        if len(found) == limit:
            break
    return found


def job_ids(tx: Tx, where: JobFilter) -> list[int]:
    if _is_all_sql(where):
        return sorted(column(_from_each(tx, "id", where)))
    return [job for page in _pages(tx, where, _LONGEST_STRIDE, True) for job in page]


def lock_ids(tx: Tx, where: JobFilter) -> list[int]:
    """The ids of the matching jobs, which go on matching until the transaction ends."""
    locked = [
        job
        for source in _sources(tx, where)
        for (job,) in tx.run(f"SELECT id {source.rows} ORDER BY id FOR UPDATE", *source.params)
    ]
    return sorted(locked) if _is_all_sql(where) else job_ids(tx, replace(where, ids=tuple(locked)))


def count(tx: Tx, where: JobFilter) -> int:
    if _is_all_sql(where):
        return sum(column(_from_each(tx, "count(*)", where)))
    return len(job_ids(tx, where))


def count_up_to(tx: Tx, where: JobFilter, most: int) -> int:
    if _is_all_sql(where):
        counts = "SELECT count(*) FROM (SELECT 1 {0.rows} LIMIT ?) AS few".format
        return min(most, sum(tx.run(counts(s), *s.params, most)[0][0] for s in _sources(tx, where)))
    counted = 0
    for page in _pages(tx, where, most, False):
        if (counted := counted + len(page)) >= most:
            break
    return min(counted, most)


def task_names(tx: Tx, name: str, where: JobFilter) -> list[str]:
    """The tasks that `name` stands for: itself if any job has it, or else those that end in it."""
    if tx.run("SELECT 1 FROM liteq_stats WHERE period = 0 AND task = ? LIMIT 1", name):
        return [name]
    bare = name.strip()
    # Only what an index serves narrows this look, so that a state cannot change a name's meaning.
    among = JobFilter(ids=where.ids, tags=where.tags, parent=where.parent)
    parts = [among]
    if not _is_all_sql(among):
        parts = [JobFilter(ids=tuple(page)) for page in _pages(tx, among, _LONGEST_STRIDE, True)]
    found = {
        task
        for part in parts
        for source in _sources(tx, part)
        for (task,) in tx.run(
            f"""SELECT DISTINCT task {source.rows}
            AND (task IN (?*) OR substr(task, length(task) - ?) = ?)""",
            *(*source.params, [name, bare], len(bare), f".{bare}"),
        )
    }
    return next(([exact] for exact in (name, bare) if exact in found), sorted(found) or [bare])


def _is_all_sql(where: JobFilter) -> bool:
    return not (where.tags or where.searches) and where.parent is None


def _from_each(tx: Tx, what: str, where: JobFilter) -> list[Row]:
    # One statement, so that a job on its way between the two tables is seen once.
    sources = list(_sources(tx, where))
    query = " UNION ALL ".join(f"SELECT {what} {source.rows}" for source in sources)
    return tx.run(query, *(p for source in sources for p in source.params)) if sources else []


def _pages(tx: Tx, where: JobFilter, size: int, ascending: bool) -> Iterator[list[int]]:
    """All the matching ids in order, about `size` at first. A page may be empty."""
    if where.parent is not None:
        children = relatives.dependants_and_children(tx, where.parent)
        ids = children if where.ids is None else children.intersection(where.ids)
        where = replace(where, ids=tuple(ids))
    by_tag = where.tags and where.ids is None
    while size:
        if by_tag:
            bounds = (where.above or 0, _NO_BOUND if where.before is None else where.before)
            seen = tags.jobs_with(tx, where.tags[0], *bounds, size, ascending=ascending)
            page = _page(tx, replace(where, ids=tuple(seen)), size, ascending) if seen else []
        else:
            page = seen = _page(tx, where, size, ascending)
        page = _with_tags(tx, page, where.tags[1:] if by_tag else where.tags)
        if where.searches:
            yield from (_accepted(tx, few, where.searches) for few in _split(page))
        else:
            yield page
        if len(seen) < size:
            return
        where = replace(where, above=seen[-1]) if ascending else replace(where, before=seen[-1])
        size = max(size, min(4 * size, _LONGEST_STRIDE))


def _page(tx: Tx, where: JobFilter, size: int, ascending: bool) -> list[int]:
    """The first ids that SQL lets through."""
    sources, order = list(_sources(tx, where, paging=True)), "ASC" if ascending else "DESC"
    query = " UNION ALL ".join(
        f"SELECT id FROM (SELECT id {source.rows} ORDER BY {source.key} {order} LIMIT ?) AS page"
        for source in sources
    )
    params = [param for source in sources for param in (*source.params, size)]
    return sorted(column(tx.run(query, *params)) if sources else [], reverse=not ascending)[:size]


def _with_tags(tx: Tx, ids: list[int], wanted: Sequence[str]) -> list[int]:
    if not wanted:
        return ids
    hits = Counter(job for job, tag in tags.of(tx, ids) if tag in wanted)
    return [job for job in ids if hits[job] == len(wanted)]


def _accepted(tx: Tx, ids: Sequence[int], searches: Sequence[Search]) -> list[int]:
    texts = ", ".join(_SEARCHED[search.part][1] for search in searches)
    accepted = {
        job
        for job, *stored in _from_each(tx, f"id, {texts}", JobFilter(ids=tuple(ids)))
        if all(text and s.accepts(text) for s, text in zip(searches, stored, strict=True))
    }
    return [job for job in ids if job in accepted]


def _sources(tx: Tx, where: JobFilter, *, paging: bool = False) -> Iterator[_Source]:
    indexed: list[_Source] = []
    if where.error is None:
        conditions = [each for state in where.states for each in queries.CONDITIONS[state]]
        for condition in conditions if where.states else ["TRUE"]:
            indexed.append(_Source(False, condition, [tx.now] * condition.count("?")))
    if not where.states or "dead" in where.states:
        of_type = _Source(True, "error_type = ?", [where.error])
        indexed.append(_Source(True, "TRUE", []) if where.error is None else of_type)

    for source in indexed:
        by_id = where.ids is not None or source.condition == "TRUE"
        by_id = by_id or (paging and _has_many(tx, source))
        condition, params = source.condition, list(source.params)
        for term, *values in _terms(tx, where, "died_at" if source.dead else "finished_at"):
            condition += f" AND {term}"
            params += values
        # No index can serve `id + 0`, nor what is inside coalesce(), so the planner has no choice.
        key = "id" if by_id else "id + 0"
        if by_id:
            condition = f"coalesce({condition}, FALSE)"
        # With a list of ids, a bound must not lead the planner to walk a range instead.
        bounded = key if where.ids is None else "id + 0"
        for term, value in (
            ("id IN (?*)", where.ids),
            (f"{bounded} < ?", where.before),
            (f"{bounded} > ?", where.above),
        ):
            if value is not None:
                condition += f" AND {term}"
                params.append(value)
        yield _Source(source.dead, condition, params, bounded)


def _terms(tx: Tx, where: JobFilter, finished_at: str) -> Iterator[Row]:
    """Each condition, followed by its parameters."""
    if where.queue is not None:
        yield "queue = ?", where.queue
    if where.task is not None:
        yield "task IN (?*)", (where.task, *where.aliases)
    if (key := where.unique_key) is not None:
        yield "unique_key IN (?*)", [k + end for k in (key, key.strip()) for end in ("", EARLIER)]
    if where.older_than is not None:
        yield f"coalesce({finished_at}, enqueued_at) <= ?", tx.now - where.older_than
    for search in where.searches:
        text = _SEARCHED[search.part][0]
        for choices in search.pieces:
            # Not LIKE, which has wildcards, and ignores case on one database only.
            either = " OR ".join([f"replace({text}, ?, '') <> {text}"] * len(choices))
            yield f"({either})", *choices


def _has_many(tx: Tx, source: _Source) -> bool:
    return bool(tx.run(f"SELECT 1 {source.rows} LIMIT 1 OFFSET {_FEW}", *source.params))


def _split(ids: list[int]) -> list[list[int]]:
    """Arguments can be large, so few are in memory at a time."""
    return [ids[at : at + _BODIES_AT_ONCE] for at in range(0, len(ids), _BODIES_AT_ONCE)]
