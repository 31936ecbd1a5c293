"""A DSN as it comes out of a .env file, a template or another framework's settings."""

import pytest

import liteq
from liteq._model.settings import StoreSettings
from liteq._store import open_database
from liteq._store.postgres import address
from liteq._store.sqlite import location
from tests.support.operating import cli, opened, with_option
from tests.support.sql import sql

SHOP = "postgresql://app@127.0.0.1/shop"  # Only parsed.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()


def database(dsn, **settings):
    return open_database(StoreSettings(dsn, **settings))


@pytest.mark.parametrize(
    "dsn", ['"q.db"', "'q.db'", " q.db ", "q.db\r", "sqlite:///q.db ", '"sqlite:///q.db"\n']
)
def test_quotes_and_spaces_are_no_part_of_a_path(dsn, folder, monkeypatch):
    with opened("q.db") as app:
        app.ref("t").enqueue()
    monkeypatch.setenv("LITEQ_DSN", dsn)
    with opened(None) as app:
        assert app.counts()["ready"] == 1


@pytest.mark.parametrize(
    ("dsn", "says"),
    [
        *[
            (dsn, "a variable that was not expanded")
            for dsn in (
                *("${STORE}", "$(STORE)", "$STORE", "%STORE%", "{{ .Values.store }}", '"${STORE}"'),
                *("${STORE:-q.db}", "./q-${STAGE}.db", "$HOME/q.db", "sqlite:///${STORE}"),
                *("postgres://app@${HOST}/shop", "postgres://app@127.0.0.1:${PORT}/shop"),
                *("postgres://$(ROLE)@127.0.0.1/shop", SHOP + "?schema=${SCHEMA}"),
            )
        ],
        *[
            (dsn, "no keyword=value pairs")
            for dsn in ("service=shop", "port=5432 host=/tmp", "sslmode=require", "LITEQ_DSN=q.db")
        ],
        ("localhost:5432", "neither a plain path nor a URL"),
        (f"jdbc:{SHOP}", "no prefix such as jdbc:"),
        ('""', "cannot hold jobs"),
        (SHOP + "?connection_limit=5", "no option 'connection_limit'.*pool_size="),
        (SHOP + "?ssl=true&sslmod=require", "no option 'sslmod'. Did you mean 'sslmode'"),
        (SHOP + "?zzz=1", "no option 'zzz'. Remove it"),
        (SHOP + "?pgbouncer=maybe", "pgbouncer='maybe'"),
        (SHOP + "?schema=", "schema='' is not a name"),
        (SHOP + "?lock_timeout=soon", "lock_timeout='soon' is not a duration"),
    ],
)
def test_a_slip_is_named(dsn, says):
    with pytest.raises(liteq.ConfigError, match=says):
        database(dsn)


@pytest.mark.parametrize("name", ["${STORE}", '"q.db"', "q.db ", "service=shop"])
def test_a_file_that_a_slip_has_made_keeps_its_jobs(name, folder, caplog):
    with opened("made.db") as app:
        app.ref("t").enqueue()
    (folder / "made.db").rename(folder / name)
    with opened(name) as app:
        assert app.counts()["ready"] == 1
        assert f"the file {name!r} exists" in caplog.text
        assert location.parse(location.url(app._core.store.name, "")).path == str(folder / name)


@pytest.mark.parametrize(
    "path", ["$data/q.db", "$DATA/q.db", "port=1/q.db", "a=b.db", "it's $5.db"]
)
def test_an_odd_path_is_still_a_path(path, folder, caplog):
    (folder / path).parent.mkdir(exist_ok=True)
    assert database(path).name == str(folder / path)
    assert not caplog.records


@pytest.mark.parametrize(
    "dsn", [f'"{SHOP}"', f" '{SHOP}'\n", SHOP.replace("postgresql", "postgis")]
)
def test_spellings_of_a_postgres_url(dsn):
    assert database(dsn).name == SHOP


def test_timeouts_take_units():
    found = address.parse(f"{SHOP}?lock_timeout=1m30s&connect_timeout=1500ms")
    assert (found.tuning.lock_timeout, found.params["connect_timeout"]) == (90, "2")
    assert location.parse("sqlite:///q.db?lock_timeout=250ms").tuning.lock_timeout == 0.25
    assert location.parse("sqlite:///q.db?lock_timeout=1e2").tuning.lock_timeout == 100


def test_the_dsn_can_declare_a_pooler():
    assert database(f"{SHOP}?pgbouncer=true").settings.pooler
    assert not database(f"{SHOP}?pgbouncer=false").settings.pooler
    assert database(SHOP, pooler=True).settings.pooler


@pytest.mark.parametrize("schema", ["public", "queue"])
def test_the_dsn_can_name_the_schema(empty_postgres, schema):
    dsn = with_option(empty_postgres, f"schema={schema}&pgbouncer=true")
    cli("migrate", "--dsn", dsn)
    with opened(dsn) as app:
        job = app.task(name="double")(lambda n: 2 * n).enqueue(21)
        assert sql(empty_postgres, f"SELECT task FROM {schema}.liteq_jobs") == [("double",)]
        with liteq.Worker(app):
            assert job.result(30) == 42
    assert "Keep one" in cli("status", "--dsn", dsn, "--schema", "other", status=1)


@pytest.mark.parametrize("hosts", ["one:5433,two:5434", "one,two:5434", "one,two"])
def test_a_store_with_several_hosts_is_named_as_it_was_given(hosts):
    app = liteq.App(f"postgresql://app:secret@{hosts}/shop")
    assert app._core.store.name == f"postgresql://app@{hosts}/shop"
