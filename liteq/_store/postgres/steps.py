"""The statement that stores the steps which end at the same moment."""

from collections.abc import Sequence

import msgspec

from liteq._store.postgres.dialect import CLOCK, PostgresTx
from liteq._store.sql.steps import Save

SAVE = f"""WITH saved AS (
    INSERT INTO liteq_steps (job, name, finished_at, result)
    SELECT job, name, {CLOCK} + $2, result
    FROM json_to_recordset($1::json) AS given (job bigint, token int, name text, result text)
    WHERE token = (SELECT token FROM liteq_jobs WHERE id = job)
    ON CONFLICT DO NOTHING RETURNING 1
) SELECT count(*) FROM saved"""


def save(tx: PostgresTx, saves: Sequence[Save]) -> int:
    count: int = tx.run(SAVE, msgspec.json.encode(saves).decode(), tx.offset)[0][0]
    return count
