"""From a DSN to a file, and whether that is a safe place for a database."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from liteq._errors import ConfigError, StoreError, refuse_unknown
from liteq._store.dsn import SHARED_OPTIONS, Tuning, take_tuning
from liteq._util.checks import one_of
from liteq._util.notation import PLACEHOLDER, refuse_placeholder, unquoted

log = logging.getLogger("liteq")

# WAL needs shared memory and working locks, which these do not give across their clients.
_UNSAFE_FILESYSTEMS = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "smbfs", "9p", "virtiofs", "vboxsf", "fakeowner"}
    | {"fuse.sshfs", "fuse.grpcfuse"}
)

_USER_AND_PASSWORD = re.compile(r"[^/]*:.*@", re.DOTALL)
# A URL gone wrong, options on a plain path, or libpq's keywords.
_NO_PATH = re.compile(
    r"://|\?\w+=|password\s*=|^\s*((host|dbname|user)\s*=|(postgres|sqlite|file)[\w+]*:)",
    re.IGNORECASE,
)
# These could be the names of files, but are settings or a server's address.
_UNLIKELY_NAME = re.compile(
    r"(hostaddr|port|service|passfile|options|ssl\w+|\w+_(timeout|name|attrs|url|dsn)"
    r"|server|database|data source)\s*=|\w+=\S*\s+\w+=|[\w.-]+:[0-9]+(/|$)",
    re.IGNORECASE,
)
_NEITHER = (
    "The DSN is neither a plain path nor a URL. Write sqlite:///jobs.db?option=value or "
    "postgresql://user@host:port/database, with no prefix such as jdbc: and no keyword=value pairs."
)


@dataclass(frozen=True)
class Location:
    path: str
    query: str
    driver: str | None
    any_filesystem: bool
    tuning: Tuning


def url(path: str, query: str) -> str:
    escaped = re.sub(r"[%?]| $", lambda found: f"%{ord(found[0]):02X}", path)
    return f"sqlite:///{escaped}?{query}".removesuffix("?")


def parse(dsn: str) -> Location:
    """A DSN that is not understood is not repeated in the error, as it may hold a password."""
    meant = unquoted(dsn)
    if meant != dsn:
        with suppress(ConfigError):
            path, query = _split(dsn)
            if path != unquoted(path) and _exists_anyway(path):
                return _locate(path, query)
    path, query = _split(meant)
    _refuse_mistake(path, is_url=path != meant)
    return _locate(path, query)


def _refuse_mistake(path: str, *, is_url: bool) -> None:
    """Keep a slip from becoming a new, empty store. A folder that exists is no slip."""
    folder, name = os.path.split(path)
    unproven = name if os.path.isdir(os.path.expanduser(folder)) else path
    is_setting = not is_url and unproven == path and _UNLIKELY_NAME.match(path)
    if (is_setting or PLACEHOLDER.search(unproven)) and not _exists_anyway(path):
        refuse_placeholder(unproven, "The DSN")
        raise ConfigError(_NEITHER)


def _exists_anyway(path: str) -> bool:
    """Whether a DSN that looks like a slip has made a file already. Its jobs must not be lost."""
    if found := os.path.isfile(os.path.expanduser(path)):
        log.warning(
            "The DSN looks like a mistake, but the file %r exists, so it is used. Stop the "
            "workers, then rename it, with any -wal file, and correct the DSN.",
            path,
        )
    return found


def _split(dsn: str) -> tuple[str, str]:
    path, query = dsn, ""
    if found := re.fullmatch(r"\s*sqlite(?:\+\w+)?://(.*)", dsn, re.IGNORECASE | re.DOTALL):
        path, _, query = found[1].partition("?")
        if not path.startswith("/") or _USER_AND_PASSWORD.match(found[1], 1):
            raise ConfigError(
                "The SQLite DSN names no file. Write sqlite:///relative.db or "
                "sqlite:////absolute.db, with no user or host."
            )
        path = unquote(path[1:])
    elif _NO_PATH.search(dsn) or _USER_AND_PASSWORD.match(dsn):
        raise ConfigError(_NEITHER)
    if not path.strip() or path == ":memory:" or not path.isprintable():
        raise ConfigError(f"{path!r} cannot hold jobs. Give the path of a file, such as jobs.db.")
    return path, query


def _locate(path: str, query: str) -> Location:
    options = dict(parse_qsl(query, keep_blank_values=True))
    refuse_unknown(options, ("driver", "filesystem", *SHARED_OPTIONS), "A SQLite DSN")
    driver = options.get("driver")
    return Location(
        path=_resolve(path),
        query=query,
        driver=None if driver is None else one_of(driver, "driver", "apsw", "sqlite3"),
        any_filesystem=one_of(options.get("filesystem", "local"), "filesystem", "local", "any")
        == "any",
        tuning=take_tuning(options),
    )


def _resolve(path: str) -> str:
    """Done once, so that a later chdir cannot lead to a second, empty database."""
    try:
        return os.path.realpath(os.path.expanduser(path))
    except OSError as error:
        raise ConfigError(
            f"{path!r} cannot be found from the current folder ({error}). Give an absolute path."
        ) from error


def check(location: Location) -> None:
    path, folder = location.path, os.path.dirname(location.path)
    if not os.path.isdir(folder):
        raise StoreError(
            f"The folder {folder} does not exist, or this user may not enter it. Create it, or "
            "correct the DSN."
        )
    if os.path.isdir(path):
        raise StoreError(f"{path} is a folder. Give the path of a file, such as {path}/jobs.db.")
    effective = os.access in os.supports_effective_ids
    for needed in (path, folder):
        if os.path.exists(needed) and not os.access(needed, os.W_OK, effective_ids=effective):
            raise StoreError(
                f"{needed} is read-only for this user. liteq must be able to write to the "
                "database and to its folder: change their owner or mode."
            )
    kind = filesystem(path)
    if kind in _UNSAFE_FILESYSTEMS and not location.any_filesystem:
        raise StoreError(
            f"{path} is on a {kind} file system, where SQLite's WAL mode can lose data. Move it "
            "to a local disk or a Docker volume, or add ?filesystem=any to accept the risk."
        )


def filesystem(path: str, mounts: Path = Path("/proc/self/mounts")) -> str | None:
    """The type of the file system that holds `path`, where the system tells."""
    try:
        lines = mounts.read_text(errors="replace").splitlines()
    except OSError:
        return None
    kind, longest = None, -1
    for _, escaped, found, *_ in map(str.split, lines):
        point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped).rstrip("/")
        if f"{path}/".startswith(f"{point}/") and len(point) >= longest:
            kind, longest = found, len(point)
    return kind
