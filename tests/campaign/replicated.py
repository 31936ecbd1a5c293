"""A Postgres primary with a standby, each on a host of its own."""

import shutil
import tempfile
from contextlib import contextmanager

import psycopg

from tests.campaign import network, stores
from tests.support import postgres
from tests.support.helpers import wait_for


class _Node(postgres.Server):
    def __init__(self, net):
        self.machine = net.add_host()
        self._net = net
        super().__init__(fsync=True, host=self.machine.address)

    def _spawn(self, *command):
        with self._net.on(self.machine):
            return super()._spawn(*command)

    def start(self):
        (self._folder / "data/pg_hba.conf").write_text(
            "host all all samenet trust\nhost replication all samenet trust\n"
        )
        super().start()

    def _command(self, program, *args):
        if self._spawn(self._binaries / program, "-D", "data", *args).wait():
            raise self._failure(program)

    def follow(self, primary):
        """Throw away what this server has, and become a copy of `primary`."""
        self.stop("immediate")
        shutil.rmtree(self._folder / "data")
        self._command("pg_basebackup", "-d", primary.dsn, "-R", "-c", "fast", "--no-sync")
        self.start()

    def promote(self):
        self._command("pg_ctl", "promote")

    def run(self, *statements):
        with psycopg.connect(self.dsn, autocommit=True) as connection:
            *_, last = [connection.execute(statement) for statement in statements]
            return [row[0] for row in last] if last.description else None


class Replicated(stores.Postgres):
    """Commits wait for the standby, except while there is none, and inside `unreplicated`."""

    def __init__(self, folder, net, pgbouncer):
        super(stores.Postgres, self).__init__()
        tempfile.tempdir = str(folder)
        try:
            self.primary, self.standby = (self.enter_context(_Node(net)) for _ in range(2))
            self._pooler = None
            if pgbouncer:
                pooler = postgres.PgBouncer(self.primary.dsn, network.BRIDGE_ADDRESS)
                self._pooler = self.enter_context(pooler)
        finally:
            tempfile.tempdir = None
        self.primary.run("ALTER SYSTEM SET wal_keep_size = '256MB'")
        self._wait_for_standby(False)
        hosts = ",".join(f"{node.host}:{node.port}" for node in (self.primary, self.standby))
        self.dsn = self._pooler.dsn if pgbouncer else f"postgresql://postgres@{hosts}/postgres"
        self.dsn += "?connect_timeout=2"
        self.add_standby()

    def connect(self):
        return psycopg.connect(self.primary.dsn, autocommit=True)

    def add_standby(self):
        self.standby.follow(self.primary)
        self._wait_for_standby(True)
        states = "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'"
        wait_for(lambda: self.primary.run(states) == ["sync"], 120)
        # Commits that returned before now did not wait for it.
        [written] = self.primary.run("SELECT pg_current_wal_lsn()::text")
        wait_for(lambda: self.standby.run(f"SELECT pg_last_wal_receive_lsn() >= '{written}'")[0])

    @contextmanager
    def apart(self):
        """The standby hears nothing, so commits hang until `stop_waiting`."""
        with self.primary.machine.isolated(), self.standby.machine.isolated():
            yield

    def unfinished_on_standby(self):
        has_replayed = "SELECT pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn()"
        # What it has received may end in half a record, which it can never replay.
        is_waiting = """SELECT wait_event = 'RecoveryWalStream' FROM pg_stat_activity
            WHERE backend_type = 'startup'"""
        wait_for(lambda: self.standby.run(has_replayed)[0] or self.standby.run(is_waiting)[0])
        return self.standby.run("SELECT id FROM liteq_jobs WHERE finished_at IS NULL")

    def stop_waiting(self):
        self._wait_for_standby(False)

    def promote(self):
        """Call it once the primary has been stopped."""
        self.primary, self.standby = self.standby, self.primary
        self._wait_for_standby(False)
        self.primary.promote()
        if self._pooler:
            self._pooler.point_at(self.primary.dsn)

    def _wait_for_standby(self, waits):
        setting = f"ALTER SYSTEM SET synchronous_standby_names = '{'*' * waits}'"
        self.primary.run(setting, "SELECT pg_reload_conf()")
