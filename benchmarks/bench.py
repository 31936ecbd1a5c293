"""Where trials get their stores and processes."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

import psycopg
from psycopg import sql

from benchmarks.actor import Actor
from benchmarks.model import Entrant, Scale
from tests.support.postgres import new_database


class Bench:
    _templates: ClassVar[dict[tuple[str, str], str]] = {}  # They last as long as their server.

    def __init__(self, scale: Scale, postgres_dsn: str, start_method: str) -> None:
        self._start_method = start_method
        self.scale = scale
        self._postgres_dsn = postgres_dsn
        self._kept: dict[object, str] = {}
        self._cleanup = ExitStack()

    @contextmanager
    def store(self, entrant: Entrant) -> Iterator[str]:
        """The DSN of an empty store."""
        if entrant.database == "sqlite":
            with tempfile.TemporaryDirectory(prefix="liteq-bench-") as folder:
                yield str(Path(folder, "jobs.db"))
            return
        dsn = new_database(self._postgres_dsn, self._template(entrant))
        try:
            yield dsn
        finally:
            name = sql.Identifier(urlsplit(dsn).path[1:])
            _execute(self._postgres_dsn, sql.SQL("DROP DATABASE {} WITH (FORCE)").format(name))

    def kept_store(self, entrant: Entrant, fill: Callable[..., None]) -> str:
        """A store that is too dear to fill for each sample. It lasts until `close`."""
        key = (entrant.database, fill)
        if key not in self._kept:
            dsn = self._cleanup.enter_context(self.store(entrant))
            with self.actor(entrant, dsn) as actor:
                actor.call(fill, self.scale.backlog)
            if entrant.database == "postgres":
                # Otherwise the server does these by itself, in the middle of somebody's sample.
                _execute(dsn, sql.SQL("VACUUM"), sql.SQL("CHECKPOINT"))
            self._kept[key] = dsn
        return self._kept[key]

    @contextmanager
    def actor(self, entrant: Entrant, dsn: str) -> Iterator[Actor]:
        """A new process that has imported the contender and opened the store."""
        with closing(Actor(entrant, dsn, self._start_method)) as actor:
            actor.answer()
            yield actor

    @contextmanager
    def actors(self, entrant: Entrant, count: int) -> Iterator[list[Actor]]:
        """Processes that share one empty store."""
        with self.store(entrant) as dsn, ExitStack() as stack:
            yield [stack.enter_context(self.actor(entrant, dsn)) for _ in range(count)]

    def analyze(self, actor: Actor) -> None:
        """Do now what autovacuum would do within a minute."""
        if actor.entrant.database == "postgres":
            _execute(actor.dsn, sql.SQL("ANALYZE"))

    def close(self) -> None:
        self._cleanup.close()

    def _template(self, entrant: Entrant) -> str:
        """A database with the contender's empty tables, which take awa seconds to create."""
        key = (self._postgres_dsn, entrant.module)
        if key not in self._templates:
            with self.actor(entrant, new_database(self._postgres_dsn)) as actor:
                self._templates[key] = actor.dsn
        return self._templates[key]


def _execute(dsn: str, *statements: sql.SQL | sql.Composed) -> None:
    with psycopg.connect(dsn, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)
