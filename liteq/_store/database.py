"""What a database implements. Callers use `Store`, which runs the portable SQL of `sql/` on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Concatenate, ParamSpec, Protocol, TypeVar

from liteq._model.job import ClaimResult, Inserted, Outcome
from liteq._model.settings import StoreSettings
from liteq._model.stored import NewJob, Wakeup
from liteq._store import callers
from liteq._store.borrowed import Borrowed, Command
from liteq._store.contact import Contact
from liteq._store.diagnostics import Diagnostics
from liteq._store.lanes import ClaimRequest
from liteq._store.sql import meta
from liteq._store.sql.steps import Save
from liteq._store.sql.tx import Tx
from liteq._util.threads import off_loop

P = ParamSpec("P")
T = TypeVar("T")


class Listener(Protocol):
    """Owns a worker's subscription to wakeups, and the lock that shows it alive. For one thread."""

    locked: bool

    def wait(self, timeout: float) -> Wakeup:
        """Sleep until a wakeup comes, the worker's `Waker` is readable, or `timeout` has passed."""

    def reconnect(self) -> bool:
        """Listen again and retake the lock, if they were lost. False while peers see it free."""

    def unlocked(self, worker_ids: Sequence[str]) -> set[str]:
        """Those of these workers whose lock is known to be free."""

    def close(self, *, registered: bool = False) -> None:
        """Free the lock. If the worker's row stays behind, peers must be able to see it free."""


class Database(ABC):
    """Owns the connections to one database, its wakeups, and the statements that every job runs.

    It is synchronous, safe for threads and across fork, and keeps no timers.
    """

    # How long a worker must look dead before it is treated as dead.
    grace: ClassVar[float]
    # Does a caller's open transaction keep liteq's own connections from writing?
    one_writer: ClassVar[bool]

    name: str  # The store's address, with no password.
    contact: Contact | None = None  # Set for a worker that reaches this store over a network.

    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self.clock_offset = 0.0  # Added to the store's clock, for tests that move time.

    # Transactions.

    @abstractmethod
    def read(self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        """Run `fn` without taking a write lock."""

    @abstractmethod
    def write(self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        """Run `fn` in one transaction, again if that is rolled back to end a deadlock."""

    def browse(self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        """Like `read`, for a person's query. It may be slow, and no `read` waits for it."""
        return self.read(fn, *args, **kw)

    def scan(self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        """Like `browse`, for an `fn` that may go through most of a table."""
        return self.browse(fn, *args, **kw)

    def write_alone(self, fn: Callable[[Tx], T]) -> T:
        """`write` with no transaction, so that no lock is held while this thread waits for the GIL.

        Each statement commits by itself, and `fn` may be repeated.
        """
        return self.write(fn)

    def write_apart(self, fn: Callable[[Tx], T]) -> T:
        """Write so that it lasts even if a transaction that `write` would join rolls back."""
        return self.write(fn)

    def after_commit(self, call: Callable[[], None]) -> None:
        """Make the call once no transaction is open that `write` would join."""
        call()

    def write_unless_locked(
        self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs
    ) -> T | None:
        """Like `write`, but it undoes all and gives None rather than wait long for a lock."""
        return self.write(fn, *args, **kw)

    # On a caller's connection.

    @abstractmethod
    def borrow(self, connection: object) -> Borrowed:
        """Wrap a driver's connection for one command. Raises ConfigError for the wrong driver."""

    async def aborrow(self, connection: object) -> Borrowed:
        return self.borrow(connection)

    def run(self, command: Command[T], connection: object = None) -> T:
        """Run it in the transaction of a caller's connection or session, or else in our own."""
        if connection is not None:
            return self.borrow(callers.unwrap(connection)).run(command)
        result = self.write(command.fn)
        if command.wakeup:
            self.wake(command.wakeup)
        return result

    async def arun(self, command: Command[T], connection: object = None) -> T:
        """The same for a caller's async connection or session, on the caller's loop."""
        if connection is None:
            return await off_loop(self.run, command)
        return await (await self.aborrow(await callers.aunwrap(connection))).arun(command)

    def shares_file(self) -> bool:
        """May the application hold the very write lock that the store needs?"""
        return False

    # For every job.

    @abstractmethod
    def enqueue(self, jobs: Sequence[NewJob]) -> Inserted:
        """Commit all of these jobs or none, then wake the workers."""

    @abstractmethod
    def finish_and_claim(self, outcomes: Sequence[Outcome], request: ClaimRequest) -> ClaimResult:
        """Store outcomes, and claim the next jobs in line.

        The first `request.room` claims are to start at once. The others may wait for a slot.
        """

    @abstractmethod
    def save_steps(self, saves: Sequence[Save]) -> bool:
        """Store these in one statement, which waits for no row's lock. Were all new, with good
        tokens? If not, some may have been stored.
        """

    # For workers.

    @abstractmethod
    def listen(self, worker_id: str, waker: int) -> Listener:
        """Begin to listen, and take the worker's lock. `waker` is a descriptor to watch too."""

    @abstractmethod
    def wake(self, wakeup: Wakeup) -> None:
        """Wake the workers. It never raises.

        Each hears of it in `MainLoop._serve`, and new work leads to `Dispatcher.finish_and_claim`.
        """

    def serving_since(self) -> float:
        """When this server started or took over, by its own clock. 0 if there is no server."""
        return 0.0

    def end_stalled_sessions(self, stale_after: float) -> None:  # noqa: B027
        """Free the locks of other liteq processes that have stopped inside a statement."""

    def clear_away(self, worker_id: str) -> None:  # noqa: B027
        """Remove what a worker that has been retired left outside the tables."""

    @abstractmethod
    def dedicated(self) -> "Database":
        """This store for a worker's own use, so that it never queues for a pooled connection."""

    # For operators.

    @abstractmethod
    def diagnostics(self) -> Diagnostics:
        """Backup, diagnosis, and an outsider's view of the workers' locks."""

    def portable_settings(self) -> StoreSettings:
        """Settings that lead to this store from any folder."""
        return self.settings

    @abstractmethod
    def verify(self) -> None:
        """Raise SchemaError unless the store is in place and this code may use it."""

    def meta(self) -> dict[str, str]:
        """What the store says about itself. Raises SchemaError as `verify` does."""
        return self.read(meta.read)

    @abstractmethod
    def migrate(self) -> list[int]:
        """Bring the schema up to date. Returns the versions that were applied."""

    @abstractmethod
    def migration_sql(self, since: int = 0) -> list[str]:
        """The statements that follow schema version `since`. It needs no connection."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections. A later call opens them again."""
