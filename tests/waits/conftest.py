import sqlite3
from contextlib import closing

import psycopg
import pytest


@pytest.fixture
def square(app):
    """A child that fails for each number in `square.broken`, and records its calls."""

    @app.task(name="square", retries=0)
    def square(n: int) -> int:
        square.calls.append(n)
        if n in square.broken:
            raise ValueError(f"no {n}")
        return n * n

    square.calls, square.broken = [], set()
    return square


@pytest.fixture
def connection(app, dsn):
    """The application's own connection to the store."""
    app.counts()
    is_postgres = dsn.startswith("postgres")
    opened = psycopg.connect(dsn) if is_postgres else sqlite3.connect(app._core.store.name)
    with closing(opened):
        yield opened
