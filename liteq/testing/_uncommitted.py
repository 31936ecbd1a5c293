"""Changes that were made in the application's transactions, until those end.

A change goes into the sandbox's store at once, so that the test can see it. A mark is left in the
application's transaction, and the change is undone if the mark is rolled back.
"""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from liteq._store import callers
from liteq._store.marks import Fate, Marks
from liteq.testing._leniency import warn


@dataclass(frozen=True)
class Change:
    marks: Marks
    mark: int
    rows: bytes
    jobs: set[int]
    has_ended: Callable[[], bool]  # The transaction, as the application's ORM sees it.


class Uncommitted:
    """Owns the changes whose transactions were open at the last look."""

    def __init__(self, undo: Callable[[bytes], None]) -> None:
        self.lock = threading.RLock()
        self.newly_committed = False  # Whoever runs the jobs resets it.
        self._undo = undo
        self._changes: list[Change] = []
        self._newest: dict[Marks, Change] = {}  # For each connection.
        self._looking = False

    @property
    def jobs(self) -> set[int]:
        return {job for change in self._changes for job in change.jobs}

    def marks_on(self, connection: object, make: Callable[[], Marks]) -> Marks:
        """One for each connection, so that a look asks it once."""
        with self.lock:
            return next((m for m in self._newest if m.connection is connection), None) or make()

    def add(self, change: Change) -> None:
        with self.lock:
            self._changes.append(change)
            self._newest[change.marks] = change

    def look(self) -> None:
        """Undo what has been rolled back, newest first, and forget what has committed."""
        with self.lock:
            if self._looking or not self._changes:
                return
            self._looking = True
            try:
                # No earlier change on a connection can end while the newest stays open.
                if all(fate == "open" for _, fate in _fates([*self._newest.values()])):
                    return
                fates = _fates(self._changes)
                for change, fate in reversed(fates):
                    self._act_on(change, fate)
                self._changes = [change for change, fate in fates if fate == "open"]
                self._newest = {change.marks: change for change in self._changes}
            finally:
                self._looking = False

    def _act_on(self, change: Change, fate: Fate) -> None:
        if fate == "rolled back":
            self._undo(change.rows)
        elif fate != "open":
            self.newly_committed = True
        if fate == "unknown":
            warn(
                "The database of connection= is gone, so the sandbox cannot tell whether it "
                "committed, and assumes so. Keep it open until the test has made its assertions."
            )


def _fates(changes: list[Change]) -> list[tuple[Change, Fate]]:
    ended = [change.has_ended() for change in changes]  # First, so a rollback is not missed.
    found = {
        marks: marks.fates([change.mark for change in changes if change.marks is marks])
        for marks in {change.marks for change in changes}
    }
    fates = [found[change.marks][change.mark] for change in changes]
    # A test may keep everything in an outer transaction, as Django's TestCase does.
    return [
        (change, "committed" if over and fate == "open" else fate)
        for change, over, fate in zip(changes, ended, fates, strict=True)
    ]


def end_of_transaction(owner: Any) -> Callable[[], bool]:
    """Tells when the transaction that an ORM has open now is over. For a driver, the mark does."""
    if callers.is_django(owner):
        blocks = owner.atomic_blocks
        outermost = next((block for block in blocks if not block._from_testcase), None)
        if outermost is None:
            in_test_case = bool(blocks)
            return lambda: in_test_case
        return lambda: outermost not in blocks
    owner = callers.without_scope(owner)
    if callers.is_a(owner, "sqlalchemy", "AsyncSession"):
        owner = owner.sync_session
    if callers.is_a(owner, "sqlalchemy", "AsyncConnection"):
        owner = owner.sync_connection
    if callers.is_a(owner, "sqlalchemy", "Session", "Connection"):
        # Weak, since a session that is dropped gives its connection back.
        transaction = weakref.ref(owner.get_transaction())
        return lambda: not getattr(transaction(), "is_active", False)
    return lambda: False
