"""The store under test, and the harm that can be done to it from outside."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import apsw
import psycopg

from tests.support import postgres


@contextmanager
def small_disk(folder, megabytes):
    """A file system that can really be filled. Yields False where we may not mount one."""
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=1777", "liteq", folder]
    mounted = os.geteuid() == 0 and subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder):
    """Shrunk first, since the ballast takes as much memory as it fills."""

    def resize(size):
        subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)

    total, used, _ = shutil.disk_usage(folder)
    resize(min(total, used + 2**27))
    ballast = Path(folder) / "ballast"
    with ballast.open("wb", buffering=0) as file:
        with suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(folder).free - 2**22)
        file.seek(0, os.SEEK_END)
        with suppress(OSError):
            while file.write(bytes(4096)):
                pass
    try:
        yield
    finally:
        ballast.unlink()
        resize(total)


class Sqlite(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.dsn = str(folder / "jobs.db")

    def connect(self):
        connection = apsw.Connection(self.dsn)
        connection.set_busy_timeout(60_000)
        return closing(connection)

    @contextmanager
    def locked(self):
        with self.connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def harm(self, draw):
        """Delete the folder of the workers' sockets and locks."""
        shutil.rmtree(f"{self.dsn}-liteq", ignore_errors=True)

    def revive(self):
        """A file needs no restart."""

    def damage_report(self):
        with self.connect() as connection:
            return [row for (row,) in connection.execute("PRAGMA integrity_check") if row != "ok"]


class Postgres(ExitStack):
    def __init__(self, folder):
        super().__init__()
        tempfile.tempdir = str(folder)
        try:
            self._server = self.enter_context(postgres.Server(fsync=True))
        finally:
            tempfile.tempdir = None
        self.dsn = self._server.dsn

    def connect(self):
        return psycopg.connect(self.dsn, autocommit=True)

    @contextmanager
    def locked(self):
        with self.connect() as connection, connection.transaction():
            with suppress(psycopg.errors.DeadlockDetected):
                connection.execute("LOCK TABLE liteq_jobs")
            yield

    def harm(self, draw):
        """Restart the server, or crash it."""
        self._server.stop(draw.choice(["fast", "immediate"]))
        time.sleep(draw.choice([0, 0, 4]))
        self._server.start()

    def revive(self):
        """A server that could not write its log has shut down."""
        try:
            self.connect().close()
        except psycopg.OperationalError:
            self._server.restart("immediate")

    def damage_report(self):
        indexes = """SELECT bt_index_check(indexrelid, heapallindexed => true)
            FROM pg_index WHERE indrelid::regclass::text LIKE 'liteq%'"""
        with self.connect() as connection:
            connection.execute("CREATE EXTENSION amcheck")
            connection.execute(indexes)
            return connection.execute("SELECT msg FROM verify_heapam('liteq_jobs')").fetchall()
