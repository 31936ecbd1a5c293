"""Following a transaction in a database that does not hold the store, as a sandbox must."""

from collections.abc import Collection
from typing import Literal, Protocol

from liteq._store.sql.tx import Tx

Fate = Literal["open", "committed", "rolled back", "unknown"]


class Marks(Protocol):
    """Owns the marks made on one connection. Each shares the fate of the savepoint it is in."""

    @property
    def connection(self) -> object: ...

    def add(self, tx: Tx) -> int:
        """Make a mark, in a transaction on that connection."""

    def fates(self, marks: Collection[int]) -> dict[int, Fate]:
        """From any thread, and also after the connection has been closed."""
