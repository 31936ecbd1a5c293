"""The one way onto a caller's connection. It runs any function of `sql/`, sync or async."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Generic, TypeVar, cast

from liteq._errors import NoTransaction
from liteq._model.stored import NO_WAKEUP, Wakeup
from liteq._store import callers
from liteq._store.sql.tx import Plan, Row, Run, Tx, afollow, follow

T = TypeVar("T")

# Turns a function that calls `run` for each statement into a plan, which yields them.
Lift = Callable[[Callable[[Run], Any]], Plan[Any]]


@dataclass(frozen=True)
class Command(Generic[T]):
    """A change to the store, for liteq's own connection or for a caller's."""

    fn: Callable[[Tx], T]
    wakeup: Wakeup = NO_WAKEUP  # What the workers are told once it has committed.
    savepoint: bool = True  # Many of them slow Postgres down, and a single write needs none.
    only_inside: bool = False  # It has no meaning outside a caller's transaction.
    # The same change, given the time. An async connection needs no thread to run this form.
    plan: Callable[[float], Plan[T]] | None = None


class Borrowed(ABC):
    """Owns the use of a driver's connection for one command. It never ends a transaction of the
    caller's, and leaves none of its own open.
    """

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def run(self, command: Command[T]) -> T:
        def at_once(fn: Callable[[Run], T]) -> Plan[T]:
            yield from ()
            return fn(self._execute)

        with self._errors():
            return follow(self._perform(command, at_once), self._execute)

    async def arun(self, command: Command[T]) -> T:
        async with callers.connection_lock(self.connection):
            with self._errors():
                return await afollow(self._perform(command, _as_plan), self._aexecute)

    def _perform(self, command: Command[T], lift: Lift) -> Plan[T]:
        yield from self._prepare()
        inside = self._in_transaction()
        if command.only_inside and not inside:
            raise NoTransaction()
        return (yield from self._transact(command, lift, inside))

    @abstractmethod
    def _execute(self, sql: str, *params: object) -> list[Row]: ...

    @abstractmethod
    async def _aexecute(self, sql: str, *params: object) -> list[Row]: ...

    @abstractmethod
    def _prepare(self) -> Plan[None]:
        """Refuse a connection that leads elsewhere, and make this one ready for writing."""

    @abstractmethod
    def _in_transaction(self) -> bool:
        """Would a write have to wait for the caller's commit?"""

    @abstractmethod
    def _transact(self, command: Command[T], lift: Lift, inside: bool) -> Plan[T]:
        """Run the command inside the caller's transaction, or else in one of its own."""

    @abstractmethod
    def _errors(self) -> AbstractContextManager[None]:
        """Turn the driver's errors into liteq's."""


def _as_plan(fn: Callable[[Run], T]) -> Plan[T]:
    """Yield the statements that `fn` runs, so that the caller's own task can await each one.

    A plain function cannot be paused, so `fn` gets a thread. It does no I/O there, and runs only
    while this generator waits for it.
    """
    asked: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    answers: SimpleQueue[list[Row] | BaseException] = SimpleQueue()

    def run(sql: str, *params: object) -> list[Row]:
        asked.put(("statement", (sql, params)))
        answer = answers.get()
        if isinstance(answer, GeneratorExit):
            answers.put(answer)  # For each statement with which `fn` then tries to undo.
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def call() -> None:
        try:
            asked.put(("result", fn(run)))
        except BaseException as error:
            asked.put(("error", error))

    threading.Thread(target=call, name="liteq-borrowed", daemon=True).start()
    try:
        while True:
            kind, value = asked.get()
            if kind == "result":
                return cast(T, value)
            if kind == "error":
                raise value
            try:
                answers.put((yield value))
            except GeneratorExit:
                raise
            except BaseException as error:
                answers.put(error)
    finally:
        answers.put(GeneratorExit())
