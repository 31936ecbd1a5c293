"""Steps whose records commit with the job's own transaction."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast, overload

from liteq._client.steps import Steps, acall, refuse_async
from liteq._codec import Signature
from liteq._errors import (
    NoTransaction,
    StoreError,
    StoreUnavailable,
)
from liteq._store import callers, calls
from liteq._store.sql.steps import Replay, Result

P = ParamSpec("P")
T = TypeVar("T")

_ROLLBACK_TIMEOUT = 5.0

# The ids of the connections on which this task is inside a step.
_entered: ContextVar[frozenset[int]] = ContextVar("liteq_steps", default=frozenset())


class TransactionSteps:
    """What `CurrentJob.using` returns: steps that are part of a connection's open transaction.

    Each runs in a savepoint, so that one that fails or has lost its claim leaves no writes.
    """

    def __init__(self, steps: Steps, connection: object) -> None:
        if connection is None:
            raise NoTransaction()
        self._steps = steps
        self._connection = connection
        self._store = steps.core.store
        self._job, self._token = steps.claim.id, steps.claim.token
        self._place = self._store.steps.place(self._job)

    def step(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `fn` and store its result in the transaction. After a rollback it runs again."""
        refuse_async(name, fn)
        signature, connection = self._admit(name, fn), self._connection
        run = partial(self._store.database.run, connection=connection)
        callers.flush(connection)
        if replay := run(calls.begin_step(self._place, name)):
            return cast(T, self._replay(name, signature, replay))
        try:
            with callers.atomic(connection) as undo:
                with self._steps.running.call(is_async=False) as call:
                    self._steps.refuse_if_job_failed(call, name)
                    value = fn(*args, **kwargs)
                    self._steps.refuse_if_cut_short(call)
                callers.flush(connection)
                result = self._steps.encode(name, signature, value)
                with self._same_transaction(name, NoTransaction):
                    stored = run(calls.record_step(self._place, name, result))
                # Checked after the record is written, so that a later attempt cannot miss it.
                if not self._store.steps.keep_claim_beside(connection, self._job, self._token):
                    raise self._steps.claim_lost()
                if stored:
                    undo()
        except BaseException:
            with suppress(Exception):  # The transaction may be over already.
                run(calls.end_step(keep=False))
                callers.drop_unflushed(connection)
            raise
        with self._same_transaction(name, StoreError):
            run(calls.end_step(keep=not stored))
        return cast(T, self._finish(name, signature, stored, value))

    @overload
    async def astep(
        self, name: str, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def astep(
        self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    async def astep(self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`step` for an async connection or session. `fn` is called on the event loop."""
        import anyio

        connection = self._connection
        run = partial(self._store.database.arun, connection=connection)
        async with self._turn():
            signature = self._admit(name, fn)
            await callers.aflush(connection)
            if replay := await run(calls.begin_step(self._place, name)):
                return self._replay(name, signature, replay)
            try:
                with callers.atomic(connection) as undo:
                    with self._steps.running.call(is_async=True) as call:
                        self._steps.refuse_if_job_failed(call, name)
                        value = await acall(fn, args, kwargs)
                        self._steps.refuse_if_cut_short(call)
                    await callers.aflush(connection)
                    result = self._steps.encode(name, signature, value)
                    with self._same_transaction(name, NoTransaction):
                        stored = await run(calls.record_step(self._place, name, result))
                    if not await self._store.steps.akeep_claim_beside(
                        connection, self._job, self._token
                    ):
                        raise self._steps.claim_lost()
                    if stored:
                        undo()
            except BaseException:
                with anyio.move_on_after(_ROLLBACK_TIMEOUT, shield=True), suppress(Exception):
                    await run(calls.end_step(keep=False))
                    callers.drop_unflushed(connection)
                raise
            with anyio.CancelScope(shield=True), self._same_transaction(name, StoreError):
                await run(calls.end_step(keep=not stored))
            return self._finish(name, signature, stored, value)

    def _admit(self, name: str, fn: Callable[..., Any]) -> Signature:
        signature = self._steps.check(name, fn)
        if name in self._steps.names:
            raise self._steps.named_twice(name)
        callers.require_transaction(self._connection)
        return signature

    def _replay(self, name: str, signature: Signature, replay: Replay) -> Any:
        """A name may come again after a rollback. While its first use stands, it is a mistake."""
        used = self._steps.in_transactions
        if replay.stamp > used.setdefault(name, replay.stamp):
            raise self._steps.named_twice(name)
        return signature.decode_result(replay.result)

    def _finish(self, name: str, signature: Signature, stored: list[Result], value: object) -> Any:
        self._steps.in_transactions[name] = -math.inf
        return signature.decode_result(stored[0]) if stored else value

    @contextmanager
    def _same_transaction(self, name: str, sign: type[Exception]) -> Iterator[None]:
        try:
            yield
        except StoreUnavailable:
            raise
        except (NoTransaction, sign) as error:
            raise self._steps.abort(
                f"Step {name!r} ended the transaction that it was declared part of, so its writes "
                "and its record did not commit together. Commit or roll back outside the step."
            ) from error

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Steps on one connection take turns, or one's savepoint would cover another's writes."""
        from anyio import Lock

        key = id(self._connection)
        if key in _entered.get():  # A step within a step.
            yield
            return
        async with self._steps.turns.setdefault(key, Lock()):
            outer = _entered.set(_entered.get() | {key})
            try:
                yield
            finally:
                _entered.reset(outer)
