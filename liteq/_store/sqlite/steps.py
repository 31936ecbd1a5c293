"""The statement that stores the steps which end at the same moment."""

from collections.abc import Sequence

import msgspec

from liteq._store.sql.steps import Save
from liteq._store.sqlite.drivers import Connection, Driver

# With no RETURNING, since each row would hand the interpreter to another thread and back.
SAVE = """INSERT INTO liteq_steps (job, name, finished_at, result)
SELECT job.id, json_extract(value, '$.name'), ?2, json_extract(value, '$.result')
FROM json_each(?1) CROSS JOIN liteq_jobs AS job
WHERE job.id = json_extract(value, '$.job') AND token = json_extract(value, '$.token')
ON CONFLICT DO NOTHING"""


def save(connection: Connection, driver: Driver, saves: Sequence[Save], now: float) -> int:
    before = driver.total_changes(connection)
    connection.execute(SAVE, (msgspec.json.encode(saves).decode(), now))
    return driver.total_changes(connection) - before
