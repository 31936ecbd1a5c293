"""Storing the results of a job's steps."""

from collections.abc import Sequence

from liteq._errors import StoreUnavailable
from liteq._store import calls
from liteq._store.borrowed import Command
from liteq._store.database import Database
from liteq._store.shared_commit import LingeringCommit
from liteq._store.sql import payloads, queries, steps
from liteq._store.sql.steps import Result, Save, StepLocation
from liteq._store.sql.tx import Tx
from liteq._util.threads import off_loop


class StepRecords:
    """Owns the records of steps, on liteq's connections and in the application's transactions."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._saves = LingeringCommit[Save, bool](
            "liteq-step-saves", lambda saves: [database.save_steps(saves)] * len(saves)
        )

    def load(self, job_id: int) -> dict[str, Result]:
        return self._database.read(queries.steps, job_id)

    def save(self, job_id: int, token: int, name: str, result: str | None) -> bool:
        """Store a step's result. False if the token is void."""
        return self._database.write(steps.save, job_id, token, name, result)

    def save_with_others(self, job_id: int, token: int, name: str, result: str | None) -> bool:
        """`save`, in one commit with the other steps that end at this moment, if it can be."""
        if len(result or "") < payloads.LONG:
            try:
                if self._saves.commit(Save(job_id, token, name, result)):
                    return True
            except StoreUnavailable:
                raise  # Saving it alone would only wait for the store a second time.
            except Exception:
                pass  # Another step may have failed the shared commit, so try this one alone.
        return self.save(job_id, token, name, result)

    def forget(self, job_id: int, names: Sequence[str]) -> None:
        self._database.write_apart(lambda tx: steps.forget(tx, job_id, names))

    def keep_claim(self, job_id: int, token: int) -> bool:
        """Is the token good? If so, the job is marked as one that has steps."""
        return self._database.write_apart(lambda tx: steps.keep_claim(tx, job_id, token))

    # While a transaction of the application's is open.

    def place(self, job_id: int) -> StepLocation:
        """Where that transaction records the job's steps."""
        return StepLocation("liteq_steps", job_id)

    def after_forgetting(self, job_id: int) -> None:
        """Called when a retry drops a job's steps. A sandbox then ignores its old records."""

    def keep_claim_beside(self, connection: object, job_id: int, token: int) -> bool:
        """`keep_claim` in a way that leaves the transaction with no lock on the job's row."""
        if self._database.one_writer:
            return self._database.run(calls.keep_claim(job_id, token), connection)
        return self.keep_claim(job_id, token)

    async def akeep_claim_beside(self, connection: object, job_id: int, token: int) -> bool:
        if self._database.one_writer:
            return await self._database.arun(calls.keep_claim(job_id, token), connection)
        return await off_loop(self.keep_claim, job_id, token)

    def save_in(
        self, connection: object, job_id: int, token: int, name: str, result: str | None
    ) -> bool:
        """`save`, in a transaction that the store joins unasked, as it does Django's."""
        database, place, mark = self._database, self.place(job_id), steps.UNCOMMITTED(name)
        if database.one_writer:
            database.run(calls.record_step(place, name, result), connection)
            return self.keep_claim_beside(connection, job_id, token)

        def record(tx: Tx) -> None:
            steps.record(tx, place, name, result)
            steps.forget(tx, job_id, [mark])

        # Only the commit removes the mark, which warns the next attempt if this one is killed.
        if ours := database.write_apart(lambda tx: steps.save(tx, job_id, token, mark, None)):
            database.run(Command(record, savepoint=False), connection)
        return ours

    def rolled_back(self, connection: object, job_id: int, names: Sequence[str]) -> list[str]:
        """Those of the steps that were saved by `save_in` whose records are gone."""
        gone = self._database.read(steps.missing, self.place(job_id), names)
        if gone and not self._database.one_writer:
            self.forget(job_id, [steps.UNCOMMITTED(name) for name in gone])
        return gone
