"""Refusing to open a file that the other SQLite driver has open in this process.

The two cannot see each other's locks. Even a look at the file drops the application's locks, and
can take its open transaction for a crashed one and roll it back. So this looks only at the process.
"""

import sys

from liteq._errors import ConfigError
from liteq._store.sqlite import guard
from liteq._store.sqlite.location import url


def other_driver(path: str, driver: str) -> str | None:
    """The other driver's name, if it seems to have the file open."""
    if not guard.is_open(path):
        return None
    files = _apsw_files()
    if driver == "sqlite3":
        return "apsw" if path in files else None
    # sqlite3 keeps no list of its connections, so it is found by ruling apsw out.
    return "sqlite3" if "sqlite3" in sys.modules and files.isdisjoint({path, None}) else None


def refusal(subject: str, theirs: str, ours: str, path: str) -> ConfigError:
    return ConfigError(
        f"{subject} uses {theirs} and liteq uses {ours}. Two SQLite drivers on one file in one "
        f"process lose commits. Use the DSN {url(path, f'driver={theirs}')}."
    )


def _apsw_files() -> set[str | None]:
    """None stands for a connection that another thread is using, and that therefore won't say."""
    files: set[str | None] = set()
    # Another thread may be halfway through the import.
    for connection in getattr(sys.modules.get("apsw"), "connections", list)():
        try:
            files.add(connection.filename)
        except Exception:
            files.add(None)
    return files
