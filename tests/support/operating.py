"""Running commands in this process, and looking into a Postgres store from outside."""

import json
import uuid
from contextlib import closing, contextmanager
from urllib.parse import quote, urlsplit

from click.testing import CliRunner

import liteq
from liteq._cli import main
from tests.support.sql import sql


def cli(*args, status=0, env=None):
    result = CliRunner().invoke(main, [*map(str, args)], env=env, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def cli_json(*args, status=0):
    return json.loads(cli(*args, "--json", status=status))


def opened(dsn, **options):
    return closing(liteq.App(dsn, **options))


def with_option(dsn, option):
    return f"{dsn}{'&' if '?' in dsn else '?'}{option}"


def as_user(dsn, user, password):
    parts = urlsplit(dsn)
    credentials = f"{user}:{quote(password, safe='')}"
    return parts._replace(netloc=f"{credentials}@{parts.netloc.rpartition('@')[2]}").geturl()


@contextmanager
def role(dsn, password="unguessable"):
    """The name and the DSN of a new role with no rights."""
    name = f"role_{uuid.uuid4().hex[:12]}"
    sql(dsn, f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
    try:
        yield name, as_user(dsn, name, password)
    finally:
        sql(dsn, f"DROP OWNED BY {name}; DROP ROLE {name}")


def waiting_for_locks(dsn):
    waiting = """SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock'"""
    return sql(dsn, waiting)[0][0]
