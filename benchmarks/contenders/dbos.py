from typing import Any

import sqlalchemy
from dbos import DBOS, DBOSClient, run_dbos_database_migrations

from benchmarks.application import PLAIN, QUEUE, Application, Call
from benchmarks.contenders import Contender


class Queue(Contender):
    """Each job is a workflow of `steps` steps, of which the first is the job's body."""

    def __init__(
        self, dsn: str, steps: int, application: Application = PLAIN, **settings: Any
    ) -> None:
        self.application = application
        self._steps, self._settings = steps, settings
        on_postgres = dsn.startswith("postgresql://")
        self._url = dsn if on_postgres else f"sqlite:///{dsn}"
        self._table = "dbos.workflow_status" if on_postgres else "workflow_status"
        run_dbos_database_migrations(self._url)
        self._engine = sqlalchemy.create_engine(
            self._url.replace("postgresql://", "postgresql+psycopg://"),
            poolclass=sqlalchemy.NullPool,
        )

    def enqueue_many(self, calls: list[Call]) -> None:
        client = DBOSClient(system_database_url=self._url)
        for call in calls:
            client.enqueue({"workflow_name": "flow", "queue_name": QUEUE}, call.payload)
        client.destroy()

    def start(self, queue: str = QUEUE) -> None:
        DBOS(config={"name": "bench", "system_database_url": self._url, "log_level": "ERROR"})

        @DBOS.step(name="first")
        def first(payload: str) -> object:
            return self.job(payload)

        @DBOS.step(name="later")
        def later(payload: str) -> int:
            return len(payload)

        @DBOS.workflow(name="flow")
        def flow(payload: str) -> None:
            first(payload)
            for _ in range(1, self._steps):
                later(payload)

        DBOS.launch()
        DBOS.register_queue(queue, **self._settings)

    def stop(self) -> None:
        DBOS.destroy(workflow_completion_timeout_sec=30)

    def unfinished(self) -> int:
        query = sqlalchemy.text(f"SELECT count(*) FROM {self._table} WHERE status <> 'SUCCESS'")
        with self._engine.connect() as connection:
            return int(connection.execute(query).scalar_one())
