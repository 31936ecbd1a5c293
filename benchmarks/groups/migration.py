from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.entrants import LITEQ
from benchmarks.model import DATABASES, Entrant, Figure, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench

PAUSE = Figure("pause", " ms")

INSERT = """INSERT INTO liteq_jobs (stage, task, queue, enqueued_at, scheduled_at, payload)
    SELECT '{stage}', 'noop', 'default', n, n, '[["{text}"],{{}}]' FROM (
        WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {count})
        SELECT n FROM up) AS numbers"""


def migrate(bench: Bench, entrant: Entrant, stage: str) -> Sample:
    import liteq

    with bench.store(entrant) as dsn, closing(version_1(entrant, dsn)) as connection:
        connection.execute(INSERT.format(stage=stage, text="x" * 100, count=bench.scale.backlog))
        one = INSERT.format(stage="ready", text="", count=1)
        app = liteq.App(dsn, migrate=True)
        waits = _timed_beside(lambda: connection.execute(one), lambda: app.pause("any"))
        app.close()
        [(stored,)] = connection.execute("SELECT count(*) FROM liteq_jobs").fetchall()
        verify("jobs", stored, bench.scale.backlog + len(waits))
    return {"pause": max(waits) * 1000}


def version_1(entrant: Entrant, dsn: str) -> Any:
    """A connection to a store with the tables of that version."""
    import apsw
    import psycopg

    import liteq

    connection: Any
    if entrant.database == "sqlite":
        connection = apsw.Connection(dsn)
        connection.set_busy_timeout(600_000)
        settings = "page_size = 1024", "journal_mode = WAL", "synchronous = normal"
        connection.execute("".join(f"PRAGMA {setting};" for setting in settings)).fetchall()
    else:
        connection = psycopg.connect(dsn, autocommit=True)
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    folder = Path(liteq.__file__).parent / "_store" / entrant.database / "migrations"
    connection.execute((folder / "0001_initial.sql").read_text(encoding="utf-8"))
    return connection


def _timed_beside(write: Callable[[], object], work: Callable[[], object]) -> list[float]:
    """How long each of a stream of writes takes while `work` runs."""
    waits: list[float] = []
    worker = threading.Thread(target=work)
    worker.start()
    while worker.is_alive() or not waits:
        began = time.perf_counter()
        write()
        waits.append(time.perf_counter() - began)
        worker.join(0.005)
    return waits


GROUP = Group(
    "migration",
    "The upgrade from schema version 1",
    "The longest that an insert waits while a store of {backlog:,} jobs is migrated.",
    [
        Measure(
            f"{database}-migration-{stage}",
            f"{title}, every job {stage}",
            PAUSE,
            Trial(migrate, LITEQ[database], {"stage": stage}),
        )
        for database, title in DATABASES.items()
        for stage in ("ready", "done")
    ],
    by_default=False,
)
