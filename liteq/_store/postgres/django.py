"""A Postgres store that works on the application's connection, and so in its transaction."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar, cast
from urllib.parse import quote, urlencode

from msgspec.structs import replace
from psycopg import OperationalError
from psycopg.pq import Conninfo

from liteq._errors import StoreError
from liteq._model.job import Inserted
from liteq._model.settings import StoreSettings
from liteq._model.stored import NewJob, Wakeup
from liteq._store import calls, django
from liteq._store.borrowed import Command
from liteq._store.database import Database
from liteq._store.postgres import address, borrowed
from liteq._store.postgres.database import PostgresDatabase
from liteq._store.postgres.dialect import PostgresTx
from liteq._store.postgres.drivers import Psycopg
from liteq._store.sql.tx import Tx

P = ParamSpec("P")
T = TypeVar("T")

Params = Callable[[], Mapping[str, Any]]


class DjangoPostgres(PostgresDatabase):
    """Uses Django's connection where this thread has one open, and else the pool.

    `params` gives the keywords that the application would now pass to `psycopg.connect`.
    `on_commit` delays a call until the application's transaction has committed, if one is open.
    """

    def __init__(
        self,
        params: Params,
        settings: StoreSettings,
        borrow: django.Borrow,
        *,
        keep_idle: bool = True,
        on_commit: Callable[[Callable[[], None]], bool] = lambda call: False,
        for_worker: bool = False,
    ) -> None:
        super().__init__(
            replace(settings, dsn=_dsn(params()), migrate=False), for_worker=for_worker
        )
        self._pool.params = partial(_current, params)
        self._params = params
        self._django_connection = borrow
        self._keep_idle = keep_idle
        self._on_commit = on_commit
        self._unchecked_store = borrowed.StoreInfo(self.name, self._dialect, self._notifies)

    def _run(
        self,
        fn: Callable[[PostgresTx], T],
        *,
        atomic: bool,
        if_locked: Callable[[], T] | None = None,
    ) -> T:
        if (connection := self._django_connection()) is None:
            return self._run_on_pool(fn, atomic, if_locked)
        with django.naming_djangos_command(self.name):
            if atomic or Psycopg(connection).in_transaction():
                return self._on(connection).run(Command(lambda tx: fn(cast(PostgresTx, tx))))
            return self._on(connection).read(fn)

    def _run_on_pool(
        self, fn: Callable[[PostgresTx], T], atomic: bool, if_locked: Callable[[], T] | None = None
    ) -> T:
        try:
            with django.naming_djangos_command(self.name):
                return super()._run(fn, atomic=atomic, if_locked=if_locked)
        finally:
            if not self._keep_idle:
                self._pool.close()

    def _on(self, connection: object) -> borrowed.BorrowedPostgres:
        return borrowed.BorrowedPostgres(connection, self._unchecked_store, self.clock_offset)

    def scan(self, fn: Callable[Concatenate[PostgresTx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        # Django's session has none of our settings to lift, and a SET LOCAL would outlast us.
        return (super().scan if self._django_connection() is None else self.read)(fn, *args, **kw)

    def run(self, command: Command[T], connection: object = None) -> T:
        with django.naming_djangos_command(self.name):
            return super().run(
                command, self._django_connection() if connection is None else connection
            )

    def enqueue(self, jobs: Sequence[NewJob]) -> Inserted:
        if (connection := self._django_connection()) is None:
            return super().enqueue(jobs)
        return self.run(calls.enqueue(jobs), connection)

    def write_apart(self, fn: Callable[[Tx], T]) -> T:
        return self._run_on_pool(fn, atomic=False)

    def after_commit(self, call: Callable[[], None]) -> None:
        if not self._on_commit(call):
            call()

    def wake(self, wakeup: Wakeup) -> None:
        """Not throttled on Django's connection, where it waits for a commit that may not come."""
        with suppress(StoreError):
            if self._django_connection() is None:
                super().wake(wakeup)
            elif self._notifies:
                self._query("SELECT pg_notify(?, ?)", self._dialect.channel, str(wakeup.value))

    def verify(self) -> None:
        with django.naming_djangos_command(self.name):
            super().verify()

    def dedicated(self) -> Database:
        return DjangoPostgres(self._params, self.settings, lambda: None, for_worker=True)


def _dsn(params: Mapping[str, Any]) -> str:
    keywords = {option.keyword.decode() for option in Conninfo.get_defaults()}
    known = {key: value for key, value in params.items() if key in keywords and value}
    return f"postgresql:///?{urlencode(known, quote_via=quote)}"


def _current(params: Params) -> Mapping[str, str]:
    try:
        given = params()
    except Exception as error:  # A service that gives out tokens can be down, like the server.
        raise OperationalError(f"get_connection_params() raised {type(error).__name__}") from error
    return address.parse(_dsn(given)).params
