"""Summaries for operators and metrics."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

import msgspec

from liteq._model.reports import Counts, DeadRow, JobRow, Obstacles, QueueRow, WorkerRow
from liteq._model.stored import Profile
from liteq._model.worker import WorkerRecord
from liteq._store.sql import aliases, gates
from liteq._store.sql.claims import PLACE
from liteq._store.sql.queries import CONDITIONS
from liteq._store.sql.tx import Tx, column
from liteq._store.sql.workers import WORKER_COLUMNS
from liteq._util.checks import MAX_INT

FEW_QUEUES = 12

_NEW_EXTRAS = " OR ".join(
    f"""replace(extras, '"{field}":', '') <> extras"""
    for field in ("also", "computed", "fair", "joins_waiting", "batch_size")
)
_VERSION_2 = {
    "jobs under flow control": f"liteq_jobs WHERE finished_at IS NULL AND ({_NEW_EXTRAS})",
    "jobs that wait": "liteq_waits JOIN liteq_jobs ON id = job WHERE finished_at IS NULL",
    "schedules made at run time": "liteq_schedules WHERE declared_by = 'store'",
    "rows in liteq_inbox": "liteq_inbox",
}

# Each condition has a partial index.
_BY_QUEUE = "SELECT queue, count(*) FROM liteq_jobs WHERE {} GROUP BY queue"
_DELAYED = "stage = 'delayed' AND due_at > ?"

# A limit's `turn` is later than the job's due time, and a turn that was kept is earlier.
_READY_SINCE = """CASE WHEN turn > coalesce(due_at, enqueued_at) THEN turn
    ELSE coalesce(due_at, enqueued_at) END"""

# In the order of an index, so that nothing is sorted.
_DEAD = """SELECT error_type, task, queue, count(*) FROM liteq_dead_jobs
GROUP BY error_type, task, queue"""


Part = Literal["parked", "delayed", "ready", "running", "dead", "done", "cancelled"]


class QueueCount(NamedTuple):
    queue: str  # Empty for done and cancelled jobs, whose index lacks the queue.
    jobs: int
    oldest_age: float | None = None


def count(tx: Tx, part: Part) -> list[QueueCount]:
    match part:
        case "ready":
            return ready(tx)
        case "parked":
            rows = tx.run(_BY_QUEUE.format("(stage = 'held' OR stage = 'blocked')"))
        case "delayed":
            rows = _delayed(tx)
        case "running":
            rows = tx.run(_BY_QUEUE.format("stage = 'running'"))
        case "dead":
            rows = [row[2:] for row in tx.run(_DEAD)]
        case "done" | "cancelled":
            rows = tx.run(f"SELECT '', count(*) FROM liteq_jobs WHERE {CONDITIONS[part][0]}")
    return [QueueCount(*row) for row in rows]


def ready(tx: Tx, but: Collection[str] = ()) -> list[QueueCount]:
    """In every queue `but` these, whose stretches of the index are stepped over."""
    names = sorted(but)
    between = ["queue < ?", *["queue > ? AND queue < ?"] * (len(names) - 1), "queue > ?"]
    selects = [
        f"""SELECT queue, count(*), CAST(min({_READY_SINCE}) AS FLOAT) FROM liteq_jobs
        WHERE stage = 'ready' AND {stretch} GROUP BY queue"""
        for stretch in (between if names else ["TRUE"])
    ]
    in_line = " UNION ALL ".join(selects)
    rows = tx.run(
        f"""{in_line}
        UNION ALL SELECT queue, count(*), min(due_at) FROM liteq_jobs
            WHERE stage = 'delayed' AND due_at <= ? AND NOT queue IN (?*) GROUP BY queue""",
        *(*sorted(names * 2), tx.now, names),
    )
    found: dict[str, QueueCount] = {}
    for queue, jobs, since in rows:
        _, others, age = found.get(queue, (queue, 0, 0.0))
        found[queue] = QueueCount(queue, jobs + others, max(age or 0.0, tx.now - since))
    return list(found.values())


def counts(tx: Tx, count: Callable[[Tx, Part], list[QueueCount]] = count) -> Counts:
    return Counts(queues(tx, count), count(tx, "done")[0].jobs, count(tx, "cancelled")[0].jobs)


def queues(tx: Tx, count: Callable[[Tx, Part], list[QueueCount]] = count) -> list[QueueRow]:
    found: dict[str, QueueRow] = {}

    def queue(name: str) -> QueueRow:
        return found.setdefault(name, QueueRow(name))

    for name, jobs, _ in count(tx, "parked") + count(tx, "delayed"):
        queue(name).waiting += jobs
    for name, jobs, _ in count(tx, "running"):
        queue(name).running = jobs
    for name, jobs, _ in count(tx, "dead"):
        queue(name).dead += jobs
    for name, jobs, age in count(tx, "ready"):
        queue(name).ready, queue(name).oldest_ready_age = jobs, age
    for (name,) in tx.run("SELECT queue FROM liteq_paused_queues"):
        queue(name).paused = True
    for (name,) in tx.run("SELECT DISTINCT queue FROM liteq_stats WHERE period = 0"):
        queue(name)
    return [found[name] for name in sorted(found)]


def _delayed(tx: Tx) -> list[tuple[str, int]]:
    """Their index is in order of time, so SQLite would sort them all to group them by queue."""
    names = column(tx.run(f"SELECT DISTINCT queue FROM liteq_jobs WHERE {_DELAYED}", tx.now))
    if len(names) > FEW_QUEUES:
        return tx.run(_BY_QUEUE.format(_DELAYED), tx.now)
    if not names:
        return []
    each = ", ".join(["count(*) FILTER (WHERE queue = ?)"] * len(names))
    [counts] = tx.run(f"SELECT {each} FROM liteq_jobs WHERE {_DELAYED}", *names, tx.now)
    return list(zip(names, counts, strict=True))


def workers(tx: Tx) -> list[WorkerRow]:
    rows = tx.run(
        f"""SELECT {WORKER_COLUMNS}, profile,
            (SELECT count(*) FROM liteq_jobs WHERE stage = 'running' AND worker = peer.id),
            (SELECT count(*) FROM liteq_jobs
                WHERE stage = 'running' AND worker = peer.id AND overdue)
        FROM liteq_workers AS peer ORDER BY started_at"""
    )
    return [
        WorkerRow(WorkerRecord(*worker), msgspec.json.decode(profile, type=Profile), busy, overdue)
        for *worker, profile, busy, overdue in rows
    ]


def running_in(tx: Tx, worker_id: str) -> list[tuple[int, str, str]]:
    query = "SELECT id, queue, task FROM liteq_jobs WHERE stage = 'running' AND worker = ?"
    return tx.run(query, worker_id)


def dead_groups(tx: Tx, limit: int, declared: Mapping[str, str]) -> list[DeadRow]:
    renamed = aliases.renamed(tx, declared)
    rows = tx.run(
        """SELECT kinds.error_type, kinds.task, jobs, id, error_message, CAST(died_at AS FLOAT)
        FROM (SELECT error_type, task, count(*) AS jobs, max(died_at) AS latest FROM liteq_dead_jobs
            GROUP BY error_type, task ORDER BY jobs DESC, latest DESC LIMIT ?) AS kinds
        JOIN liteq_dead_jobs ON id = (
            SELECT max(id + 0) FROM liteq_dead_jobs AS last WHERE last.died_at = latest
            AND coalesce(last.error_type = kinds.error_type AND last.task = kinds.task, FALSE))""",
        MAX_INT if renamed else limit,
    )
    groups: dict[tuple[str, str], DeadRow] = {}
    for row in sorted(
        (DeadRow(*row) for row in rows), key=lambda r: (r.died_at, r.newest), reverse=True
    ):
        row.task = renamed.get(row.task, row.task)
        if (group := groups.setdefault((row.error, row.task), row)) is not row:
            group.count += row.count
    return sorted(groups.values(), key=lambda group: -group.count)[:limit]


def ready_lanes(tx: Tx) -> list[tuple[str, str, int, int]]:
    return tx.run(
        """SELECT queue, task, pin, count(*) FROM liteq_jobs WHERE stage = 'ready'
        GROUP BY queue, task, pin"""
    )


def ready_items(tx: Tx, job: JobRow, most: int) -> tuple[int, float | None]:
    """How many jobs are ready in this one's lane, up to `most`, and since when the first waits."""
    [(count, *times)] = tx.run(
        f"""SELECT count(*), min(place), min(since) FROM (
            SELECT {PLACE} + 0 AS place, coalesce(due_at, enqueued_at) + 0 AS since FROM liteq_jobs
            WHERE stage = 'ready' AND queue = ? AND task = ? AND pin = ? LIMIT ?) AS front""",
        *(job.queue, job.task, job.pin, most),
    )
    return count, min(times) if count else None


def uses_of_version_2(tx: Tx) -> list[str]:
    """What is stored, and would be mishandled or left alone by workers of schema version 1."""
    return [use for use, rows in _VERSION_2.items() if tx.run(f"SELECT 1 FROM {rows} LIMIT 1")]


def obstacles(tx: Tx, job: JobRow) -> Obstacles:
    [(paused, ahead)] = tx.run(
        f"""SELECT EXISTS (SELECT 1 FROM liteq_paused_queues WHERE queue = ?),
            (SELECT count(*) FROM liteq_jobs WHERE stage = 'ready' AND queue = ?
                AND (-priority, {PLACE}, id) < (SELECT -priority, {PLACE}, id
                    FROM liteq_jobs WHERE id = ?))""",
        *(job.queue, job.queue if job.stage == "ready" else None),
        job.id,
    )
    alone = column(tx.run("SELECT worker FROM liteq_jobs WHERE stage = 'running' AND alone"))
    rule = gates.rule_in_force(tx, job.gate) if job.gate else None
    return Obstacles(tx.now, bool(paused), ahead, frozenset(alone), rule)
