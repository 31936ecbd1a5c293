"""What lies between liteq and the server: several hosts, a NAT, or a proxy."""

from contextlib import ExitStack

import pytest

import liteq
from liteq._store.postgres import address, pool
from tests.store.postgres.test_outages import LOCKS, Worker
from tests.support import postgres
from tests.support.helpers import wait_for
from tests.support.operating import opened, with_option
from tests.support.sql import sql


class Standby(postgres.Server):
    def __init__(self, primary):
        super().__init__()
        self._primary = primary

    def _set_up(self):
        options = ["-d", self._primary.dsn, "-D", "data", "-R", "-N", "-c", "fast"]
        assert self._spawn(self._binaries / "pg_basebackup", *options).wait() == 0
        self.start()


def test_every_connection_follows_the_primary():
    if not postgres.find_binaries():
        pytest.skip("Needs servers of its own: `apt install postgresql`.")
    with ExitStack() as stack:
        old = stack.enter_context(postgres.Server())
        with opened(old.dsn, migrate=True) as owner:
            owner.counts()
        new = stack.enter_context(Standby(old))
        both = f"postgresql://postgres@127.0.0.1:{new.port},127.0.0.1:{old.port}/postgres"
        app, producer = (stack.enter_context(opened(both)) for _ in range(2))
        ping = app.task(lambda: "pong", name="ping")
        stack.enter_context(Worker(app))
        job = producer.ref("ping").enqueue()
        assert job.result(30) == "pong"
        assert len(sql(old.dsn, LOCKS)) == 1

        # The old primary keeps its sessions, as one that is only made read-only does.
        sql(old.dsn, "ALTER SYSTEM SET default_transaction_read_only = on")
        sql(old.dsn, "SELECT pg_reload_conf()")
        wait_for(lambda: sql(old.dsn, "SHOW transaction_read_only") == [("on",)])
        wait_for(lambda: sql(new.dsn, "SELECT stage FROM liteq_jobs") == [("done",)])
        sql(new.dsn, "SELECT pg_promote()")

        assert producer.ref("ping").enqueue().result(30) == "pong"
        wait_for(lambda: len(sql(new.dsn, LOCKS)) == 1 and not sql(old.dsn, LOCKS))
        assert ping.enqueue().result(30) == "pong"
        ours = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'liteq'"
        assert sql(new.dsn, "SELECT count(*) FROM liteq_jobs WHERE stage = 'done'") == [(3,)]
        wait_for(lambda: not sql(old.dsn, ours))


@pytest.mark.parametrize(
    ("dsn_text", "wanted"),
    [
        ("postgresql://a,b/db", "read-write"),
        ("postgresql:///db?host=a,b", "read-write"),
        ("postgresql://a,b/db?target_session_attrs=any", "any"),
        ("postgresql://a/db", None),
    ],
)
def test_only_several_hosts_ask_for_the_primary(dsn_text, wanted):
    assert address.parse(dsn_text).params.get("target_session_attrs") == wanted


def test_the_first_enqueue_after_a_nat_forgot_the_connection(postgres_dsn, monkeypatch):
    monkeypatch.setattr(pool, "_TRUSTED_IDLE", 0.0)
    with postgres.Proxy(postgres_dsn) as nat, opened(nat.dsn) as app:
        task = app.ref("a")
        assert task.enqueue().id == 1
        connections = app._core.store.database._pool
        # The idle connection now leads nowhere, and a new one gets through.
        nat.stall()
        connections.params = lambda: address.parse(postgres_dsn).params
        assert task.enqueue().id == 2
        [connection] = connections._idle
        assert connection.info.get_parameters()["keepalives_idle"] == "60"
    assert sql(postgres_dsn, "SELECT count(*) FROM liteq_jobs") == [(2,)]


@pytest.fixture(params=["direct", "pgbouncer"])
def route(request, postgres_dsn):
    if request.param == "direct":
        yield postgres_dsn
        return
    if not postgres.find_pgbouncer():
        pytest.skip("Needs PgBouncer: `apt install pgbouncer`.")
    with postgres.PgBouncer(postgres_dsn) as bouncer:
        yield bouncer.dsn


def test_a_long_statement_is_waited_for(route, postgres_dsn, monkeypatch):
    monkeypatch.setattr(pool, "_ANSWER_MARGIN", 0.1)
    slow = """CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_sleep(0.8); RETURN NEW; END';
        CREATE TRIGGER slow BEFORE INSERT ON liteq_jobs FOR EACH ROW EXECUTE FUNCTION slow()"""
    sql(postgres_dsn, slow)
    try:
        with opened(with_option(route, "lock_timeout=0.2")) as app:
            assert app.ref("a").enqueue().id == 1
    finally:
        sql(postgres_dsn, "DROP FUNCTION slow CASCADE")


@pytest.mark.parametrize(
    ("option", "options", "locked"),
    [
        ("", {"pooler": "never"}, True),
        ("pgbouncer=never", {}, True),
        ("", {"pooler": False}, False),
    ],
)
def test_a_proxy_that_makes_up_process_ids_can_be_declared_no_pooler(
    postgres_dsn, monkeypatch, option, options, locked
):
    monkeypatch.setattr("psycopg.ConnectionInfo.backend_pid", 1)
    with opened(with_option(postgres_dsn, option), **options) as app, Worker(app):
        assert sql(postgres_dsn, "SELECT locked FROM liteq_workers") == [(locked,)]


def test_another_word_for_the_pooler_is_refused():
    with pytest.raises(liteq.ConfigError, match='True, False or "never"'):
        liteq.App("postgresql://a/db", pooler="no")
