import pytest

from tests.support.sql import sql


@pytest.fixture
def orders(app, dsn):
    app.counts()
    sql(dsn, "CREATE TABLE orders (id INTEGER)")
    yield lambda: [order for (order,) in sql(dsn, "SELECT id FROM orders ORDER BY id")]
    sql(dsn, "DROP TABLE orders")
    sql(dsn, "DROP TABLE IF EXISTS liteq_sandbox_steps")
