"""Whatever is given as a DSN, only our own errors come back, and never the password."""

import traceback
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import liteq
from liteq._model.settings import StoreSettings
from liteq._store import open_database

SECRET = "hunter2"

quick = settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
schemes = st.sampled_from(["postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///"])
near_misses = st.sampled_from(["", "sqlite://", "mysql://", "postgresql:/", "jdbc:postgresql://"])
pieces = st.sampled_from(
    [
        *"/:@?&=%#[], ~\0\n\udc80é",
        *["%00", "%ff", "db", "5432", "driver=", "wakeups=", "lock_timeout=", "nan", "port="],
    ]
)
noise = st.lists(pieces, max_size=8).map("".join)
unescaped = st.text("@/?#:%&= ,[]a1", max_size=2)


def shown(dsn):
    """All that a user could see of a DSN. Nothing is opened."""
    try:
        database = open_database(StoreSettings(dsn))
    except liteq.LiteqError as error:
        return "".join(traceback.format_exception(error))
    return f"{database.name} {database.settings!r}"


@quick
@given(schemes | near_misses, noise)
def test_only_our_own_errors_are_raised(scheme, rest):
    with suppress(liteq.ConfigError):
        assert open_database(StoreSettings(scheme + rest)).name


@quick
@given(
    schemes | near_misses,
    unescaped,
    unescaped,
    st.sampled_from(["localhost/shop", "localhost:5432/shop?sslmod=x", "[::1", "", "/shop"]),
)
@example("", "", "/", "localhost/shop")
@example("sqlite:///", "", "?", "localhost/shop")
@example("postgresql://", "/", "?", "localhost/shop")
@example("postgresql://", "1/", "?application_name=", "localhost/shop")
@example("postgresql://", "@", "?", "localhost/shop")
@example("postgresql://", "?lock_timeout=", "", "localhost/shop")
def test_a_password_is_never_shown(scheme, before, after, place):
    assert SECRET not in shown(f"{scheme}app:{before}{SECRET}{after}@{place}")


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://localhost/shop?password={}",
        "postgresql://localhost/shop?password={}&wakeups=often",
        "postgresql://localhost/shop?password={}%zz",
        "postgresql://localhost/shop?password=a&{}=b",
        "postgresql://app:a?{}=b@localhost/shop",
        "postgresql://app:${{{}}}@localhost/shop?pool=5",
        "'postgresql://app:{}@localhost/shop",
        "sqlite:///jobs.db?password={}",
        "host=localhost password={}",
        "port=5432 password = {}",
    ],
)
def test_nor_is_one_that_is_given_as_an_option(form):
    assert SECRET not in shown(form.format(SECRET))
