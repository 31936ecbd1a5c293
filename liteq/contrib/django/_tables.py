"""liteq's tables in a database that Django manages. They have no models."""

from inspect import currentframe
from traceback import walk_stack
from typing import Any

from django.conf import settings
from django.core.management.color import no_style
from django.db import connections

from liteq._model.settings import StoreSettings
from liteq._store.schema import VERSION, tables
from liteq.contrib.django import _settings
from liteq.contrib.django._app import app_of
from liteq.contrib.django._store import database_of

_META = "liteq_meta"


def create(editor: Any) -> None:
    """Make the tables of schema version 1."""
    if _is_store(editor.connection.alias) and (
        editor.collect_sql or not _version(editor.connection)
    ):
        later = _statements(editor.connection, 1)
        _execute(editor, [text for text in _statements(editor.connection, 0) if text not in later])


def upgrade(editor: Any, since: int) -> None:
    if _is_store(editor.connection.alias) and (
        editor.collect_sql or _version(editor.connection) == since
    ):
        _execute(editor, _statements(editor.connection, since))


def drop(editor: Any) -> None:
    if _is_store(editor.connection.alias):
        for table in _tables(editor.connection):
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})
        for alias in _settings.aliases():
            app_of(alias).close()  # New tables will be another store.


def after_migrate(*, using: str, plan: Any = None, **kwargs: object) -> None:
    undone = any(step.app_label == "liteq" and backwards for step, backwards in plan or ())
    if undone or not _is_store(using):
        return
    connection = connections[using]
    present = _tables(connection)
    if _META not in present or (_is_unmanaged() and _version(connection) < VERSION):
        # The alias became a store after the migrations had run, or they are switched off.
        with connection.schema_editor() as editor:
            _execute(editor, _statements(connection, _version(connection)))
    elif _is_sent_by_flush():  # A TransactionTestCase ends with one.
        emptied = [table for table in present if table != _META]
        connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), emptied))


def _is_sent_by_flush() -> bool:
    """The signal itself does not tell. A migration that wants permissions sends just the same."""
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_stack(currentframe()))
    return "django.core.management.commands.flush" in modules


def _is_unmanaged() -> bool:
    return settings.MIGRATION_MODULES.get("liteq", "") is None


def _version(connection: Any) -> int:
    if _META not in connection.introspection.table_names():
        return 0
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT value FROM {_META} WHERE name = 'version'")
        return int(cursor.fetchone()[0])


def _statements(connection: Any, since: int) -> list[str]:
    return database_of(connection.alias, StoreSettings("")).migration_sql(since)


def _execute(editor: Any, statements: list[str]) -> None:
    for statement in statements:
        editor.execute(statement, params=None)


def _is_store(database: str) -> bool:
    return database in _settings.databases()


def _tables(connection: Any) -> list[str]:
    """Not by prefix, which the tables of an app named liteq_something would have too."""
    ours = set(tables(_statements(connection, 0)))
    return sorted(ours.intersection(connection.introspection.table_names()))
