"""A store that follows Django's settings, also when a test runner changes them."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from django.db import connections

from liteq._client.core import Core
from liteq._errors import ConfigError
from liteq._model.settings import StoreSettings
from liteq._store import callers
from liteq._store.database import Database
from liteq._store.store import Store
from liteq.contrib.django import _connections, _settings

log = logging.getLogger("liteq.job")


class DjangoCore(Core):
    """Owns one entry of TASKS, and a store that follows Django's settings when they change."""

    def __init__(self, alias: str) -> None:
        super().__init__()
        self.alias = alias
        self._entry: _settings.Entry | None = None
        self._database_name: object = None
        self._warned: set[str] = set()
        self.read_settings()

    def read_settings(self) -> None:
        self.close()
        self._stores, self._entry = {}, None
        # Raised on first use instead: under another BACKEND, modules must still be importable.
        with suppress(ConfigError):
            self._entry = _settings.read(self.alias)
            self.config = self._entry.config

    @property
    def task_defaults(self) -> dict[str, Any]:
        return self._entry.task_defaults if self._entry else {}

    def open_store(self) -> Store:
        if database := self._database():
            name = connections.settings[database]["NAME"]
            if name != self._database_name or not self._stores:
                self.close()
                opened = database_of(database, self.config.store_settings())
                self._stores, self._database_name = {None: Store(opened, self.renamed)}, name
        return super().open_store()

    def prefer_dsn(self) -> None:
        self.close()
        self._stores, self._entry = {}, self._entry and replace(self._entry, database=None)

    def connect(self) -> None:
        """Have the store use Django's connection, and so obey a test's ban on the database."""
        if self.store is self._stores.get(None) and (database := self._database()):
            connections[database].cursor().close()

    def transaction_around_step(self, task: str, step: str) -> object:
        database, ours = self._database(), None
        for connection in connections.all(initialized_only=True):
            if not _in_transaction(connection):
                continue
            if connection.alias == database:
                ours = connection
            elif task not in self._warned:
                self._warned.add(task)
                log.warning(
                    "Step %r of %s runs inside atomic() on DATABASES[%r], where liteq does not "
                    "keep its records. If that block rolls back, a retry still skips the step. "
                    "Put the block inside the step.",
                    *(step, task, connection.alias),
                )
        return ours

    def around_key_function(self) -> AbstractContextManager[None]:
        return _connections.fresh_connections() if self.owns_threads else nullcontext()

    def _database(self) -> str | None:
        return (self._entry or _settings.read(self.alias)).database


def database_of(database: str, settings: StoreSettings) -> Database:
    connection = connections[database]
    if connection.vendor == "postgresql":
        from liteq._store.postgres.django import DjangoPostgres

        params, borrow = partial(_postgres_params, database), partial(_if_open, database)
        # Django cannot drop a test database while we have an idle connection to it.
        test_prefix = connection.settings_dict["TEST"]["NAME"] or "test_"
        is_for_tests = connection.settings_dict["NAME"].startswith(test_prefix)
        on_commit = partial(_on_commit, database)
        return DjangoPostgres(
            params, settings, borrow, keep_idle=not is_for_tests, on_commit=on_commit
        )

    from liteq._store.sqlite.django import DjangoSqlite

    if connection.is_in_memory_db():
        return DjangoSqlite(None, settings, lambda: callers.unwrap(connections[database]))
    name = str(connection.settings_dict["NAME"])
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    return DjangoSqlite(path, settings, partial(_if_open, database))


def _in_transaction(connection: Any) -> bool:
    """The transaction that a TestCase puts around everything does not count."""
    if connection.in_atomic_block:
        return not all(block._from_testcase for block in connection.atomic_blocks)
    return connection.connection is not None and not connection.autocommit


def _on_commit(database: str, call: Callable[[], None]) -> bool:
    connection = connections[database]
    # A TestCase never commits.
    if not connection.in_atomic_block or connection.atomic_blocks[0]._from_testcase:
        return False
    connection.on_commit(call)
    return True


def _if_open(database: str) -> Any:
    """Django's connection, if it is open. In a foreign thread, nothing would close a new one."""
    connection = connections[database]
    return None if connection.connection is None else callers.unwrap(connection)


def _postgres_params(database: str) -> dict[str, Any]:
    connection = connections[database]
    params: dict[str, Any] = connection.get_connection_params()
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        params["options"] = f"{params.get('options', '')} -c role={escaped}"
    return params
