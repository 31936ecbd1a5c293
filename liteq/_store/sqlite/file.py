"""A process's connections to a file: opened on demand, shared by threads, closed for a fork."""

import os
import random
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from liteq._errors import SchemaError, StoreError, StoreUnavailable
from liteq._model.settings import StoreSettings
from liteq._store.sqlite import drivers, forks, guard, holder, location, mixing, repair, setup
from liteq._store.sqlite.drivers import Connection
from liteq._store.sqlite.watch import Harm, Watch, is_gone

T = TypeVar("T")

_CONTENDED = (drivers.BUSY, drivers.LOCKED, drivers.PROTOCOL)
_NO_SPACE = "Free some disk space, or check the disk. What was committed before is safe."
_REMEDIES = {
    drivers.FULL: _NO_SPACE,
    drivers.IOERR: _NO_SPACE,
    drivers.READONLY: "Let this user write to it, its -wal and -shm files and its folder.",
    drivers.CANTOPEN: "Check the path, its permissions and the limit on open files.",
    drivers.NOTADB: "It is not a SQLite file. Correct the DSN.",
    drivers.CORRUPT: "Restore it from a backup, or try the sqlite3 shell's .recover command.",
}

# It has no state, so it disturbs no seeded sequence of the application's, and forks share none.
_jitter = random.SystemRandom()


class LockedConnection:
    """A connection, and the mutex that lends it to one thread at a time."""

    def __init__(self) -> None:
        self.mutex = threading.Lock()
        self.connection: Connection | None = None


class DatabaseFile:
    """Owns this process's connections to one file, and the checks that it is intact."""

    def __init__(self, where: location.Location, settings: StoreSettings) -> None:
        self.location = where
        self.path = where.path
        self.driver = drivers.load(where.driver or "apsw")
        # Reads have a connection of their own, so that they never wait for the write lock.
        self.writer, self.reader = LockedConnection(), LockedConnection()
        # For people's queries, so that a worker never waits behind one. Few processes open it.
        self.slow_reader = LockedConnection()
        self.may_migrate = settings.migrate is not False
        self.migrated: list[int] = []
        self._durability = settings.durability
        self._timeout = where.tuning.lock_timeout
        self._pid = 0
        self._inode = 0
        self._guard = guard.Guard(self.path)
        self._watch: Watch | None = None
        self._harm: Harm | None = None  # Kept, since a checkpoint elsewhere can hide its signs.
        forks.watch(self)

    def use(self, locked: LockedConnection, fn: Callable[..., T], *args: Any) -> T:
        """Call `fn(connection, *args)`, again and again while the database is busy.

        SQLite's own busy handler sleeps for up to 100 ms at a time and holds our mutex meanwhile.
        """
        began = None
        while True:
            if not locked.mutex.acquire(False) and not locked.mutex.acquire(timeout=self._timeout):
                raise self._locked_too_long()
            try:
                if locked.connection is None or self._pid != os.getpid():
                    self._open()
                    if locked.connection is None:
                        self._open_slow_reader()
                if locked is self.writer:
                    self._check_before_writing()
                return fn(locked.connection, *args)
            except (self.driver.error, UnicodeDecodeError) as error:
                if self.driver.code(error) not in _CONTENDED:
                    raise self.translate(error) from error
                began = began or time.monotonic()
                waited = time.monotonic() - began
                if waited > self._timeout:
                    raise self._locked_too_long() from error
            finally:
                locked.mutex.release()
            time.sleep(_pause(waited))

    @property
    def is_open(self) -> bool:
        return self.reader.connection is not None

    def ensure_open(self) -> None:
        if not self.is_open:
            self.use(self.reader, lambda connection: None)

    def check_in_place(self) -> None:
        """Raise if what is committed from here on could be lost with the files."""
        watch = self._watch
        if self._harm or not (watch and watch.unchanged()):
            with guard.mutex:
                self._harm = self._harm or self._examine()
            if harm := self._harm:
                raise self._refusal(harm)

    def translate(self, error: Exception) -> StoreError:
        if repair.is_undecodable(error):
            return repair.Undecodable(self.path)
        code = self.driver.code(error)
        if code in _CONTENDED:
            return self._locked_too_long()
        return StoreError(f"{self.path}: {error}. {_REMEDIES.get(code, '')}".rstrip())

    def close(self) -> None:
        if self.lock_connections(forks.LONGEST_WAIT):
            self.disconnect()
            self._inode, self._harm = 0, None
            self.unlock_connections()

    def lock_connections(self, timeout: float) -> bool:
        """Take every mutex, so that no thread is using a connection."""
        with ExitStack() as taken:
            for locked in self._connections:
                if not locked.mutex.acquire(timeout=timeout):
                    return False
                taken.callback(locked.mutex.release)
            taken.pop_all()
        return True

    def unlock_connections(self) -> None:
        for locked in self._connections:
            locked.mutex.release()

    def disconnect(self) -> None:
        if not self.is_open or self._pid != os.getpid():
            return
        with guard.mutex:
            connections = [self.reader.connection, self.writer.connection]
            if self.slow_reader.connection is not None:
                connections.append(self.slow_reader.connection)
            for locked in self._connections:
                locked.connection = None
            self._close_connections(connections)

    @property
    def _connections(self) -> tuple[LockedConnection, ...]:
        """The slowest is first, so that the others stay in use while we wait for it."""
        return self.slow_reader, self.writer, self.reader

    def _open_slow_reader(self) -> None:
        with guard.mutex:
            self.check_in_place()  # Or it could open, or make, another file of that name.
            self.slow_reader.connection = self.driver.connect(self.path)

    def _open(self) -> None:
        with guard.mutex:
            if self.is_open:
                if self._pid == os.getpid():
                    return
                raise StoreError(
                    f"This process was forked while {self.path} was open, without Python's fork "
                    "hooks, so its writes could be lost. Call app.close() before such a fork."
                )
            self.check_in_place()
            location.check(self.location)
            if not self.may_migrate and not os.path.exists(self.path):
                raise SchemaError(
                    f"{self.path} does not exist. Correct the DSN, or create it: `liteq migrate`."
                )
            self._refuse_mixing()
            self._pid = os.getpid()
            self.writer.connection, self.reader.connection = self._connect()

    def _refuse_mixing(self) -> None:
        # Not when reopening after a fork: a job that is reading the file must not stop its worker.
        if not self._inode and (theirs := mixing.other_driver(self.path, self.driver.name)):
            raise mixing.refusal("Another connection", theirs, self.driver.name, self.path)

    def _connect(self) -> list[Connection]:
        connections: list[Connection] = []
        try:
            if guard.others_use_a_lost_wal(self.path):
                raise self._refusal(Harm.DETACHED)
            # Our driver cannot see a reader of the other, and would reset the -shm file under it.
            if guard.in_use(self.path):
                self._guard.hold()
            connections.append(self.driver.connect(self.path))
            self.migrated += setup.prepare(
                connections[0], self.location, may_migrate=self.may_migrate
            )
            connections.append(self.driver.connect(self.path))
            for connection in connections:
                setup.tune(connection, self._durability)
                setup.read_meta(connection)
            self._guard.hold()
            self._watch = Watch(self.path, self._guard)
            if harm := self._watch.examine():
                raise self._refusal(harm)
        except BaseException:
            self._close_connections(connections)
            self._harm = None  # The next try looks afresh.
            raise
        self._inode = self._watch.inode
        return connections

    def _close_connections(self, connections: list[Connection]) -> None:
        harm = self._salvage(connections[0]) if connections else None
        self._watch = None
        # The last connection to close copies the WAL into the file. The guard's locks prevent that.
        if harm is not Harm.OVERWRITTEN:
            self._guard.release()
        for connection in connections:
            connection.close()
        self._guard.release()
        guard.tidy()

    def _check_before_writing(self) -> None:
        """Afterwards is too late: the commit's checkpoint could write into a restored backup."""
        try:
            self.check_in_place()
        except SchemaError:
            self._salvage(self.writer.connection)
            raise

    def _examine(self) -> Harm | None:
        if self._watch:
            return self._watch.examine()
        # Closed for a fork. The WAL may be a new one by now, but the file must be the same.
        return Harm.REPLACED if self._inode and is_gone(self.path, self._inode) else None

    def _salvage(self, connection: Connection) -> Harm | None:
        """Save the commits of a deleted WAL, which only those who have it open can still read."""
        with guard.mutex:
            if self._harm is Harm.OVERWRITTEN or not self._watch:
                return self._harm
            harm = self._watch.examine()  # A backup may have been copied in since the last look.
            if harm is Harm.DETACHED and self._guard.is_held:
                with suppress(self.driver.error):
                    drivers.run(connection, "PRAGMA wal_checkpoint")
            self._harm = harm or self._harm
            return harm

    def _refusal(self, harm: Harm) -> SchemaError:
        return SchemaError(f"{self.path} {harm.value}")

    def _locked_too_long(self) -> StoreUnavailable:
        return StoreUnavailable(
            f"{self.path} stayed locked by another transaction for {self._timeout:g} s. "
            + holder.describe(self._guard.writer(), self._running_jobs)
        )

    def _running_jobs(self) -> list[holder.Running]:
        """Nothing, rather than a wait or an error: it is only for a message."""
        if self.reader.mutex.acquire(timeout=0.1):
            try:
                with suppress(self.driver.error, UnicodeDecodeError):
                    if connection := self.reader.connection:
                        return drivers.run(connection, holder.RUNNING)
            finally:
                self.reader.mutex.release()
        return []


def _pause(waited: float) -> float:
    """Retry more often after 4 ms, to get ahead of newer waiters, and less after 250 ms."""
    longest = 0.001 if waited < 0.004 else 0.0003 if waited < 0.25 else 0.004
    return _jitter.uniform(0.0, longest)
