"""What portable SQL runs on.

Statements keep to what SQLite and Postgres share, and each database translates these:

- `?` is a parameter.
- `IN (?*)` takes a list as one parameter.
- `TEXTS(?)` and `NUMBERS(?)` are such a list as a table, whose column is `value`. The latter
  also has `key`, which rises by 1 from each item to the next.
- `BYTES(column)` reads text that may be damaged, without decoding it.
- `ISO_TIME(column)` reads Postgres's timestamptz as ISO 8601, and SQLite's text as `BYTES` does.
- `FOR [NO KEY] UPDATE` and `FOR [KEY] SHARE` lock rows where writers run side by side.
"""

from collections.abc import Awaitable, Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar, cast

T = TypeVar("T")

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[object]]
Run = Callable[..., list[Row]]  # Takes a statement and its parameters.

# Yields statements and is sent their rows, so that one text serves sync and async connections.
Plan = Generator[Statement, list[Row], T]


class Tx(Protocol):
    @property
    def now(self) -> float:
        """The store's clock, near the start of the transaction."""

    def run(self, sql: str, *params: object) -> list[Row]: ...

    def run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None: ...

    def run_each(self, sql: str, rows: Sequence[Row]) -> list[list[Row]]:
        """A query's answer for each row of parameters, in one round trip.

        A parameter is a str, an int or a float, and has the same type in every row.
        """

    def serialize(self, topic: str) -> None:
        """Wait until no other transaction is at work on this topic.

        In a caller's Postgres transaction it does nothing, and `try_serialize` is false.
        """

    def try_serialize(self, topic: str) -> bool:
        """`serialize` with no wait, since the holder may be frozen. False if the topic is taken."""


def follow(plan: Plan[T], run: Run) -> T:
    """Run a plan's statements. One that fails raises inside the plan, which may then undo."""
    try:
        sql, params = next(plan)
        while True:
            try:
                rows = run(sql, *params)
            except BaseException as error:
                sql, params = plan.throw(error)
            else:
                sql, params = plan.send(rows)
    except StopIteration as stop:
        return cast(T, stop.value)


async def afollow(plan: Plan[T], run: Callable[..., Awaitable[list[Row]]]) -> T:
    from anyio import CancelScope

    undoing = False
    try:
        sql, params = next(plan)
        while True:
            try:
                # A wait can be cancelled, but what the plan then does to undo its work cannot.
                with CancelScope(shield=undoing):
                    rows = await run(sql, *params)
            except BaseException as error:
                undoing = not isinstance(error, Exception) or undoing
                sql, params = plan.throw(error)
            else:
                sql, params = plan.send(rows)
    except StopIteration as stop:
        return cast(T, stop.value)


class Bracket(NamedTuple):
    """The statements that begin, commit and undo a transaction or a savepoint."""

    begin: str
    commit: str
    undo: Sequence[str]


def savepoint(name: str) -> Bracket:
    release = f"RELEASE {name}"
    return Bracket(f"SAVEPOINT {name}", release, [f"ROLLBACK TO {name}", release])


def atomically(plan: Plan[T], begin: str | None) -> Plan[T]:
    """All of a plan or none: in a new transaction, or without `begin` in the one that is open."""
    begin, commit, undo = Bracket(begin, "COMMIT", ["ROLLBACK"]) if begin else savepoint("liteq")
    try:
        yield begin, ()
        result = yield from plan
        yield commit, ()
    except GeneratorExit:
        raise
    except BaseException:
        with suppress(Exception):  # A full disk or a lost connection has left nothing to undo.
            for statement in undo:
                yield statement, ()
        raise
    return result


def column(rows: list[Row]) -> list[Any]:
    return [row[0] for row in rows]
