"""The records of a job's steps.

A record's primary key is what makes a step in a caller's transaction happen once: a second attempt
waits there for the first one's commit or rollback. So that transaction needs no lock on the job.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from liteq._store.sql.tx import Plan, Tx, column, savepoint

Result = bytes | str | None

# A record of this name, and none of the step's own, tells of a transaction that never committed.
# No step can have it, since a name must be printable.
UNCOMMITTED = "uncommitted\t{}".format

_SAVEPOINT = savepoint("liteq_step")


class StepLocation(NamedTuple):
    """Where one job's records are."""

    table: str
    job: int


class Replay(NamedTuple):
    result: Result
    stamp: float  # It rises with each replay, and falls back when one is rolled back.


class Save(Struct, gc=False):
    job: int
    token: int
    name: str
    result: str | None


def save(tx: Tx, job_id: int, token: int, name: str, result: str | None) -> bool:
    if still_ours := keep_claim(tx, job_id, token):
        record(tx, StepLocation("liteq_steps", job_id), name, result)
    return still_ours


def keep_claim(tx: Tx, job_id: int, token: int) -> bool:
    """Is the token good? If so, mark the job as one that leaves steps to be deleted with it."""
    found = tx.run("SELECT plain FROM liteq_jobs WHERE id = ? AND token = ?", job_id, token)
    if found and found[0][0]:
        # A transaction that is cancelling the job may stay open, and marks the job itself.
        tx.run(
            """UPDATE liteq_jobs SET plain = FALSE WHERE id = (
                SELECT id FROM liteq_jobs WHERE id = ? AND token = ? FOR NO KEY UPDATE SKIP LOCKED
            )""",
            *(job_id, token),
        )
    return bool(found)


def begin(tx: Tx, place: StepLocation, name: str) -> Replay | None:
    """The step's record if it has one. Otherwise, open the savepoint that it runs in."""
    found = tx.run(
        f"""UPDATE {place.table} SET finished_at = finished_at + 1e-6 WHERE job = ? AND name = ?
        RETURNING BYTES(result), finished_at""",
        *(place.job, name),
    )
    if found:
        return Replay(*found[0])
    tx.run(_SAVEPOINT.begin)
    return None


def record(tx: Tx, place: StepLocation, name: str, result: str | None) -> list[Result]:
    """Store the result, unless another attempt has. Then return that attempt's."""
    stored = tx.run(
        f"""INSERT INTO {place.table} (job, name, finished_at, result) VALUES (?, ?, ?, ?)
        ON CONFLICT DO NOTHING RETURNING job""",
        *(place.job, name, tx.now, result),
    )
    return [] if stored else _find(tx, place, name)


def end(tx: Tx, keep: bool) -> None:
    for statement in [_SAVEPOINT.commit] if keep else _SAVEPOINT.undo:
        tx.run(statement)


def missing(tx: Tx, place: StepLocation, names: Sequence[str]) -> list[str]:
    stored = set(column(tx.run(f"SELECT name FROM {place.table} WHERE job = ?", place.job)))
    return [name for name in names if name not in stored]


def forget(tx: Tx, job_id: int, names: Sequence[str]) -> None:
    tx.run("DELETE FROM liteq_steps WHERE job = ? AND name IN (?*)", job_id, names)


def create_table(table: str) -> Plan[None]:
    """A table like liteq_steps, for a database that is not the store."""
    columns = "job bigint, name text, finished_at double precision, result text"
    yield f"CREATE TABLE IF NOT EXISTS {table} ({columns}, PRIMARY KEY (job, name))", ()


def write_nothing(table: str) -> Plan[None]:
    """Python's sqlite3 puts off its BEGIN until the first write."""
    yield f"DELETE FROM {table} WHERE FALSE", ()


def _find(tx: Tx, place: StepLocation, name: str) -> list[Result]:
    query = f"SELECT BYTES(result) FROM {place.table} WHERE job = ? AND name = ?"
    return column(tx.run(query, place.job, name))
