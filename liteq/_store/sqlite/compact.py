"""Giving a file's free pages back to the disk, while it is in use."""

import time

from liteq._errors import StoreUnavailable
from liteq._store.sqlite.drivers import Connection, run
from liteq._store.sqlite.file import DatabaseFile

_INTERRUPT = 9
_STEPS_BETWEEN_LOOKS = 1000
_CHECKPOINT_WAIT = 5.0


def sizes(connection: Connection) -> tuple[int, int]:
    """The database's bytes, and how many of them are in free pages."""
    page, pages, free = (
        run(connection, f"PRAGMA {name}")[0][0]
        for name in ("page_size", "page_count", "freelist_count")
    )
    return page * pages, page * free


def compact(db: DatabaseFile, max_pause: float) -> tuple[int, int]:
    """Rewrite the file in one transaction. Returns the database's bytes before and after."""
    before, _ = db.use(db.reader, sizes)
    db.use(db.writer, _vacuum, db, max_pause)
    # The file shrinks at a checkpoint. If a reader is in the way for long, a later one does it.
    deadline = time.monotonic() + _CHECKPOINT_WAIT
    while not db.use(db.writer, _checkpoint) and time.monotonic() < deadline:
        time.sleep(0.01)
    return before, db.use(db.reader, sizes)[0]


def _vacuum(connection: Connection, db: DatabaseFile, max_pause: float) -> None:
    run(connection, "PRAGMA temp_store = file")  # The new copy may not fit in memory.
    # Building the copy can be given up. Writing it back cannot, and takes about as long.
    give_up_at = time.monotonic() + max_pause / 2
    connection.set_progress_handler(lambda: time.monotonic() > give_up_at, _STEPS_BETWEEN_LOOKS)
    try:
        run(connection, "VACUUM")
    except db.driver.error as error:
        if db.driver.code(error) != _INTERRUPT:
            raise
        raise StoreUnavailable(
            f"{db.path} holds too much to be rewritten within a pause of {max_pause:g} s, so it is "
            "unchanged. Purge finished jobs first, or give a longer --max-pause (max_pause= in "
            "Python). An enqueue fails if it has to wait for longer than its lock_timeout."
        ) from None
    finally:
        connection.set_progress_handler(None, 0)


def _checkpoint(connection: Connection) -> bool:
    # The long copy is made by the first, which holds up no writer.
    run(connection, "PRAGMA wal_checkpoint(PASSIVE)")
    [(busy, _, _)] = run(connection, "PRAGMA wal_checkpoint(TRUNCATE)")
    return not busy
