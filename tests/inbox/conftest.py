import math

import pytest

from liteq._worker import inbox
from tests.support.sql import sql


@pytest.fixture
def put(dsn):
    """Insert a row into the inbox, as another program would."""

    def put(task, **columns):
        marks = ", ".join(["%s" if dsn.startswith("postgres") else "?"] * (len(columns) + 1))
        names = ", ".join(["task", *columns])
        sql(dsn, f"INSERT INTO liteq_inbox ({names}) VALUES ({marks})", task, *columns.values())

    return put


@pytest.fixture
def only_wakeups(monkeypatch):
    monkeypatch.setattr(inbox, "_LOOK_EVERY", math.inf)
