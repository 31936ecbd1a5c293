"""What the client, the worker and the commands call. Most methods are one transaction."""

from collections.abc import Mapping

from liteq._store.database import Database
from liteq._store.gates import Gates
from liteq._store.inbox import Inbox
from liteq._store.jobs import Jobs
from liteq._store.reports import Reports
from liteq._store.schedules import Schedules
from liteq._store.steps import StepRecords
from liteq._store.waits import WaitRecords
from liteq._store.workers import Workers


class Store:
    """Owns an App's database, and groups what can be done to it by subject.

    `renamed` is the App's own table of the present name for each alias, which may still grow.
    """

    def __init__(self, database: Database, renamed: Mapping[str, str] | None = None) -> None:
        self.database = database
        self.name = database.name
        self.renamed = {} if renamed is None else renamed
        self.reports = Reports(database, self.renamed)
        self.jobs = Jobs(database, self.renamed)
        self.steps = StepRecords(database)
        self.waits = WaitRecords(database)
        self.gates = Gates(database)
        self.workers = Workers(database)
        self.schedules = Schedules(database)
        self.inbox = Inbox(database)

    def now(self) -> float:
        return self.database.read(lambda tx: tx.now)

    def dedicated(self) -> "Store":
        """This store for a worker's own use. If it is another object, the worker closes it."""
        database = self.database.dedicated()
        return self if database is self.database else Store(database, self.renamed)

    def close(self) -> None:
        self.database.close()
