"""Changes that can be taken back after they have committed. It needs an apsw connection."""

from collections.abc import Callable, Collection
from contextlib import closing
from typing import TypeVar, cast

import apsw

from liteq._store.sql import nudges
from liteq._store.sql.tx import column
from liteq._store.sqlite.drivers import SqliteTx

T = TypeVar("T")


def record(tx: SqliteTx, fn: Callable[[SqliteTx], T]) -> tuple[T, bytes]:
    """What `fn` returns, and what it has changed in any table."""
    with closing(apsw.Session(tx.connection, "main")) as session:
        session.attach()
        return fn(tx), session.changeset()


def undo(tx: SqliteTx, changes: bytes) -> None:
    """A row that has changed again is put back all the same, and one that has gone stays gone."""

    def resolve(conflict: int, change: apsw.TableChange) -> int:
        changed_again = conflict == apsw.SQLITE_CHANGESET_DATA
        return apsw.SQLITE_CHANGESET_REPLACE if changed_again else apsw.SQLITE_CHANGESET_OMIT

    # A job may have been given a place at its gate meanwhile, or be put back at one.
    gates_of = "SELECT gate FROM liteq_jobs WHERE id IN (?*) AND gate IS NOT NULL"
    gates = column(tx.run(gates_of, jobs := [*jobs_in(changes)]))
    apsw.Changeset.apply(
        apsw.Changeset.invert(changes),
        tx.connection,
        filter=lambda table: table != "liteq_nudges",  # Their ids are used again.
        conflict=resolve,
    )
    nudges.gates(tx, {*gates, *column(tx.run(gates_of, jobs))})


def jobs_in(changes: bytes) -> set[int]:
    return {
        cast(int, (change.old or change.new or ())[0])
        for change in apsw.Changeset.iter(changes)
        if change.name == "liteq_jobs"
    }


def toggle_hidden(tx: SqliteTx, job_ids: Collection[int]) -> None:
    """Hide these jobs from claims, or show them again. No worker serves a negative pin."""
    tx.run("UPDATE liteq_jobs SET pin = -1 - pin WHERE id IN (?*)", [*job_ids])
