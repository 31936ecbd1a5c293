"""Hearing of the application's commits, for eager sandboxes.

No driver has a hook for after a commit. So the methods that commit are wrapped, once for the
process, and do nothing more than before while no eager sandbox is open.
"""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, Protocol

from liteq._store import callers

_METHODS = {
    "aiosqlite": ["Connection.commit"],
    "asyncpg": ["Connection.execute"],
    "django.db.backends.base.base": ["BaseDatabaseWrapper.commit"],
    "django.db.transaction": ["Atomic.__exit__"],
    "psycopg": [
        *("Connection.commit", "Cursor.execute", "Transaction.__exit__"),
        *("AsyncConnection.commit", "AsyncCursor.execute", "AsyncTransaction.__aexit__"),
    ],
    "sqlalchemy.engine": ["Transaction.commit", "Transaction.__exit__"],
    "sqlalchemy.ext.asyncio": [
        *("AsyncConnection.commit", "AsyncTransaction.commit", "AsyncTransaction.__aexit__"),
        "AsyncSession.commit",
        *("AsyncSessionTransaction.commit", "AsyncSessionTransaction.__aexit__"),
    ],
    "sqlalchemy.orm": ["SessionTransaction.commit", "SessionTransaction.__exit__"],
}
_MAY_COMMIT = re.compile(r"\s*(COMMIT|END|RELEASE)\b", re.IGNORECASE)


class Listener(Protocol):
    def after_commit(self) -> None: ...

    async def aafter_commit(self) -> None: ...


_listeners: list[Listener] = []
# An ORM's commit calls its driver's, and is of no use to a job until it has returned.
_committing = ContextVar("liteq_committing", default=False)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _wrap_imported()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def watch(owner: Any) -> None:
    """Be sure to hear the commit of what was given as `connection=`."""
    _wrap_imported()
    # These two are written in C, so their methods cannot be wrapped.
    if callers.is_a(owner, "sqlite3", "Connection"):
        owner.set_trace_callback(_before_statement)
    elif callers.is_a(owner, "apsw", "Connection"):
        statements = sys.modules["apsw"].SQLITE_TRACE_STMT
        owner.trace_v2(statements, _before_apsw_statement, id="liteq")


def _tell() -> None:
    for listener in [*_listeners]:
        listener.after_commit()


def _wrap_imported() -> None:
    for module in _METHODS.keys() & sys.modules.keys():
        _wrap_module(module)


@functools.cache
def _wrap_module(module: str) -> None:
    for path in _METHODS[module]:
        owner, name = path.split(".")
        cls = getattr(sys.modules[module], owner)
        setattr(cls, name, _wrapped(getattr(cls, name)))


def _wrapped(method: Callable[..., Any]) -> Callable[..., Any]:
    def is_heard(args: tuple[Any, ...]) -> bool:
        if not _listeners or _committing.get():
            return False
        if method.__name__ != "execute":
            return True
        return len(args) > 1 and isinstance(args[1], str) and bool(_MAY_COMMIT.match(args[1]))

    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_heard(args):
            return method(*args, **kwargs)
        with _inside_commit():
            result = method(*args, **kwargs)
        _tell()
        return result

    async def acall(*args: Any, **kwargs: Any) -> Any:
        if not is_heard(args):
            return await method(*args, **kwargs)
        with _inside_commit():
            result = await method(*args, **kwargs)
        for listener in [*_listeners]:
            await listener.aafter_commit()
        return result

    return functools.wraps(method)(acall if inspect.iscoroutinefunction(method) else call)


@contextmanager
def _inside_commit() -> Iterator[None]:
    token = _committing.set(True)
    try:
        yield
    finally:
        _committing.reset(token)


def _before_statement(sql: str) -> None:
    if _listeners and _MAY_COMMIT.match(sql):
        _tell_on_return_to(sys._getframe(1))


def _before_apsw_statement(event: dict[str, Any]) -> None:
    if _listeners and _MAY_COMMIT.match(event["sql"]):
        _tell_on_return_to(sys._getframe(1))


def _tell_on_return_to(frame: FrameType) -> None:
    """SQLite reports a statement before it runs, so stop at the next step, as a debugger does."""
    if frame.f_globals.get("__name__", "").startswith("liteq."):
        return  # A savepoint of our own.
    tracer, frame_tracer, by_opcode = sys.gettrace(), frame.f_trace, frame.f_trace_opcodes

    def stop(*event: object) -> None:
        frame.f_trace, frame.f_trace_opcodes = frame_tracer, by_opcode
        sys.settrace(tracer)
        sys.call_tracing(_tell, ())

    frame.f_trace, frame.f_trace_opcodes = stop, True
    sys.settrace(lambda *event: None)
