"""Counters that all workers add to, so that any process can report on the whole cluster."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from liteq._model.worker import RAN, TASK_HISTORY, WAITED, Counter
from liteq._store.sql import rows
from liteq._store.sql.tx import Row, Tx, follow

PERIOD = 10
_HISTORY_KEPT = 86400
_CHARTED = ("runs", "done", "failed", "waited")
_MINUTE = 60
_BY_TASK = ("runs", "failed", "dead")
_TOTALS = "liteq_stats", "period, queue, task, name"
_BY_MINUTE = "liteq_task_stats", "period, task, name"


def add(tx: Tx, counters: Sequence[Counter]) -> None:
    if not counters:
        return
    _add_by_task(tx, [c for c in counters if c.name in _BY_TASK or _is_fine(c)])
    counters = [counter for counter in counters if not _is_fine(counter)]
    period = int(tx.now // PERIOD * PERIOD)
    totals = [(0, c.queue, c.task, c.name, c.value) for c in counters]
    charted = [(period, "", "", c.name, c.value) for c in counters if c.name in _CHARTED]
    _add_up(tx, *_TOTALS, [*totals, *charted])
    tx.run("DELETE FROM liteq_stats WHERE period > 0 AND period < ?", period - _HISTORY_KEPT)


def _add_up(tx: Tx, table: str, columns: str, additions: Sequence[Row]) -> None:
    """Each row is a key and then a value. One statement may not meet a key twice."""
    sums: defaultdict[Row, float] = defaultdict(float)
    for row in additions:
        sums[row[:-1]] += row[-1]
    into = f"{table} AS stats ({columns}, value)"
    tail = f"ON CONFLICT ({columns}) DO UPDATE SET value = stats.value + excluded.value"
    follow(rows.insert(into, [(*key, value) for key, value in sums.items()], tail), tx.run)


def _is_fine(counter: Counter) -> bool:
    return counter.name.startswith((WAITED, RAN))


def _add_by_task(tx: Tx, counters: Sequence[Counter]) -> None:
    minute = int(tx.now // _MINUTE * _MINUTE)
    _add_up(tx, *_BY_MINUTE, [(minute, c.task, c.name, c.value) for c in counters])
    tx.run("DELETE FROM liteq_task_stats WHERE period < ?", minute - TASK_HISTORY)


def merge(tx: Tx, renamed: Mapping[str, str]) -> None:
    """Add the totals of each former name to the present one's, unless a peer is adding its own."""
    if not tx.try_serialize("stats"):
        return
    old = tx.run(
        """DELETE FROM liteq_stats WHERE period = 0 AND task IN (?*)
        RETURNING queue, task, name, value""",
        list(renamed),
    )
    _add_up(tx, *_TOTALS, [(0, queue, renamed[task], *rest) for queue, task, *rest in old])


def totals(tx: Tx) -> list[Counter]:
    found = tx.run("SELECT queue, task, name, value FROM liteq_stats WHERE period = 0")
    return [Counter(*row) for row in found]


def task_history(tx: Tx, seconds: float) -> tuple[float, list[tuple[str, str, float]]]:
    """Sums as (task, counter, value), and the seconds that they cover. A minute is not split."""
    since = int((tx.now - seconds) // _MINUTE * _MINUTE)
    return tx.now - since, tx.run(
        """SELECT task, name, sum(value) FROM liteq_task_stats WHERE period >= ? AND period <= ?
        GROUP BY task, name""",
        *(since, int(tx.now)),
    )


def history(tx: Tx, seconds: float) -> list[tuple[float, str, float]]:
    since = max(1, int(tx.now - seconds))
    return tx.run("SELECT period, name, value FROM liteq_stats WHERE period >= ? ORDER BY 1", since)
