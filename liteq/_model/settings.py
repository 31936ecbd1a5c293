"""How to open a store."""

from typing import Literal

from msgspec import Struct

# Is there a pooler such as PgBouncer? With False liteq detects one; with "never" it does not try.
Pooler = bool | Literal["never"]


class StoreSettings(Struct, frozen=True):
    """Those of an App's options that its store needs."""

    dsn: str
    durability: str = "normal"
    migrate: bool | None = None
    keep: float = 86400.0
    keep_dead: float | None = None
    schema: str | None = None
    pool_size: int = 10
    pooler: Pooler = False

    def __repr__(self) -> str:
        return "<StoreSettings>"  # The DSN may hold a password.
