"""Creating and upgrading liteq's tables on Postgres."""

from liteq._store import schema
from liteq._store.postgres.dialect import MIGRATIONS, Dialect, PostgresTx
from liteq._store.sql import meta
from liteq._store.sql.tx import Tx

# New tables get the grants of liteq_jobs, or an upgrade would lock the application's role out.
_SHARE_GRANTS = """DO $$ DECLARE given record; BEGIN FOR given IN
    SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = 'liteq_jobs'::regclass
LOOP EXECUTE 'GRANT ' || given.privilege_type || ' ON {} TO ' || given.role; END LOOP; END $$"""


def read_meta(tx: Tx, dialect: Dialect) -> dict[str, str]:
    # Not to_regclass, whose cache can miss a table that was made while we waited for a lock.
    exists = """SELECT 1 FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relname = ? AND nspname = ANY(coalesce(?::name[], current_schemas(false)))"""
    if not tx.run(exists, "liteq_meta", dialect.schema and [dialect.schema]):
        return {}
    return meta.read(tx)


def statements(dialect: Dialect, since: int) -> list[str]:
    found = schema.statements(MIGRATIONS, since)
    if since and (new_tables := schema.tables(found)):
        found.append(_SHARE_GRANTS.format(", ".join(new_tables)))
    found = [dialect.qualify(text).replace("<channel>", dialect.channel) for text in found]
    if since == 0 and dialect.schema:
        # IF NOT EXISTS would need the right to create schemas even where this one exists.
        name = f'"{dialect.schema}"'
        create = f"IF to_regnamespace('{name}') IS NULL THEN CREATE SCHEMA {name}; END IF;"
        found.insert(0, f"DO $$ BEGIN {create} END $$")
    return found


def migrate(tx: PostgresTx, dialect: Dialect, store: str) -> list[int]:
    # Another migration is worth a long wait. A table's lock is not: jobs would queue behind us.
    [(usual,)] = tx.run("SHOW lock_timeout")
    tx.run("SET LOCAL lock_timeout = '1h'")
    tx.serialize("migrate")
    tx.run("SELECT set_config('lock_timeout', ?, TRUE)", usual)
    version = schema.version_of(read_meta(tx, dialect), store)
    for statement in statements(dialect, version):
        tx.run_script(statement)
    return list(range(version + 1, schema.VERSION + 1))
