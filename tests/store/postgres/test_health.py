import json
import threading
from contextlib import closing

import apsw
from click.testing import CliRunner

import liteq
from liteq._cli import main
from tests.support.helpers import wait_for
from tests.support.operating import cli
from tests.support.postgres import Proxy
from tests.support.sql import sql


def passing(dsn, timeout="60"):
    passed = set()
    for probe, flags in {"store": [], "ready": ["--worker"], "live": ["--live"]}.items():
        command = ["health", "--json", "--dsn", dsn, "--timeout", timeout, *flags]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == (0 if json.loads(result.stdout)["healthy"] else 1)
        if result.exit_code == 0:
            passed.add(probe)
    return passed


def change(dsn, statement):
    if dsn.startswith("postgres"):
        sql(dsn, statement)
    else:
        with closing(apsw.Connection(dsn)) as connection:
            connection.set_busy_timeout(30_000)
            connection.execute(statement)


def test_the_probes_follow_a_worker_through_its_life(app, dsn):
    began, finish = threading.Event(), threading.Event()

    @app.task
    def hold():
        began.set()
        finish.wait(60)

    hold.enqueue()
    assert passing(dsn) == {"store"}
    with liteq.Worker(app) as worker:
        assert began.wait(30)
        assert passing(dsn) == {"store", "ready", "live"}
        stopping = threading.Thread(target=worker.stop)
        stopping.start()
        wait_for(lambda: passing(dsn) == {"store", "live"})
        finish.set()
        stopping.join()
    assert passing(dsn) == {"store"}


def test_only_a_fresh_heartbeat_from_this_host_counts(app, dsn, monkeypatch):
    with liteq.Worker(app, heartbeat_interval=3600):
        with monkeypatch.context() as patch:
            patch.setattr("socket.gethostname", lambda: "another-pod")
            assert "No worker on another-pod" in cli("health", "--live", "--dsn", dsn, status=1)
        # Its heartbeats stop counting, whether or not it sends one more.
        change(dsn, "UPDATE liteq_workers SET stale_after = -60")
        assert passing(dsn) == {"store"}


def test_trouble_with_the_store_restarts_nothing(empty_postgres, tmp_path):
    assert passing("postgresql://127.0.0.1:1/down") == {"live"}
    assert passing(empty_postgres) == {"live"}
    assert passing(str(tmp_path / "typo.db")) == {"live"}
    assert not (tmp_path / "typo.db").exists()
    with Proxy(empty_postgres) as proxy:
        proxy.stall()
        assert passing(proxy.dsn, timeout="0.05") == {"live"}
        assert "no answer in" in cli("health", "--dsn", proxy.dsn, "--timeout", "50ms", status=1)
        proxy.cut()
