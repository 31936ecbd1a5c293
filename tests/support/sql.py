"""Statements that a test runs itself, beside liteq."""

from contextlib import closing

import psycopg

from liteq._store.sqlite import drivers, location


def connect(dsn):
    """An autocommit connection of the driver that liteq uses for this DSN."""
    if dsn.startswith("postgres"):
        return psycopg.connect(dsn, autocommit=True)
    where = location.parse(dsn)
    connection = drivers.load(where.driver or "apsw").connect(where.path)
    connection.execute("PRAGMA busy_timeout = 30000").fetchall()
    return connection


def sql(dsn, statement, *params):
    """Run a statement behind liteq's back, and return its rows."""
    with closing(connect(dsn)) as connection:
        cursor = connection.execute(statement, params) if params else connection.execute(statement)
        return [] if dsn.startswith("postgres") and not cursor.description else cursor.fetchall()
