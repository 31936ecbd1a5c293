"""The versions and the machine that the figures belong to."""

import os
import platform
import re
import sqlite3
import tempfile
from importlib.metadata import version
from pathlib import Path

import apsw
import psutil
import psycopg

PACKAGES = "liteq-jobs apsw psycopg huey taskito pgqueuer awa-pg dbos asyncpg uvloop uvicorn"


def describe(postgres_dsn: str) -> dict[str, str]:
    memory = psutil.virtual_memory().total / 2**30
    return {
        "Hardware": f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB",
        "System": f"{platform.system()} {platform.release()}, stores on {_file_system()}",
        "Load average at the start": f"{os.getloadavg()[0]:.1f}",
        "Python": f"{platform.python_implementation()} {platform.python_version()}",
        "Packages": ", ".join(f"{name} {version(name)}" for name in PACKAGES.split()),
        "SQLite": f"{apsw.sqlite_lib_version()} in apsw, {sqlite3.sqlite_version} for huey",
        "Postgres": _postgres(postgres_dsn) if postgres_dsn else "not used",
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.machine()


def _file_system() -> str:
    folder = Path(tempfile.gettempdir()).resolve()
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[path] for path in (folder, *folder.parents) if path in kinds), "unknown")


def _postgres(dsn: str) -> str:
    with psycopg.connect(dsn) as connection:
        release, fsync, commit = (
            connection.execute("SELECT current_setting(%s)", [name]).fetchall()[0][0]
            for name in ("server_version", "fsync", "synchronous_commit")
        )
    return f"{release} over loopback TCP, fsync {fsync}, synchronous_commit {commit}"
