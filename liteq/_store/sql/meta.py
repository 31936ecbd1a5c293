"""What a store says about itself: its version, its identity and any move."""

from liteq._store.sql.tx import Tx

# On the source of a move, from the moment that it is fenced.
MOVE_ID, MOVED_TO, MOVED_TO_ID = "move_id", "moved_to", "moved_to_id"
# On the target: the source's name until the move is whole, and then the move's id.
AWAITING, RECEIVED = "awaiting_move", "received_move"


def read(tx: Tx) -> dict[str, str]:
    return dict(tx.run("SELECT name, value FROM liteq_meta"))


def put(tx: Tx, name: str, value: str) -> None:
    tx.run(
        """INSERT INTO liteq_meta (name, value) VALUES (?, ?)
        ON CONFLICT (name) DO UPDATE SET value = excluded.value""",
        *(name, value),
    )


def drop(tx: Tx, *names: str) -> bool:
    """Was any of them there?"""
    return bool(tx.run("DELETE FROM liteq_meta WHERE name IN (?*) RETURNING name", names))
