"""Where a job's arguments are stored.

SQLite rewrites a whole row whenever it changes, which a job's row does at least twice. So a long
payload lies in liteq_payloads, and its job's own column is empty. Postgres sets long values aside
by itself, so its fast insert has no need to.
"""

from liteq._model.stored import NewJob

LONG = 4000  # Characters.
_EITHER = """CASE WHEN payload <> '' THEN {0}
    ELSE coalesce((SELECT {1} FROM liteq_payloads WHERE job = id), {0}) END""".format

# Expressions on a row of liteq_jobs or liteq_dead_jobs.
TEXT = _EITHER("payload", "body")
BYTES = _EITHER("BYTES(payload)", "BYTES(body)")
IN_ROW = "payload <> ''"
IS_SHORT = f"{IN_ROW} AND substr(payload, {LONG}, 1) = ''"
BYTES_IF_SHORT = f"CASE WHEN {IS_SHORT} THEN BYTES(payload) END"


def is_long(job: NewJob) -> bool:
    return len(job.payload) >= LONG
