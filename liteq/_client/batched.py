"""The types of a batched task, which is enqueued with one item and called with a list."""

from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

from liteq._client.task import Task

Item = TypeVar("Item")
R = TypeVar("R")
T = TypeVar("T")


class BatchedTask(Task[[Item], R, T]):
    if TYPE_CHECKING:

        def __call__(self, items: list[Item], /) -> R: ...  # type: ignore[override]


Results = Sequence[T | BaseException]
Async = Coroutine[Any, Any, R]


class BatchDecorator(Protocol):
    """The type of `@app.batched(…)`."""

    @overload
    def __call__(
        self, fn: Callable[[list[Item]], Async[None]], /
    ) -> BatchedTask[Item, Async[None], None]: ...
    @overload
    def __call__(
        self, fn: Callable[[list[Item]], Async[Results[T]]], /
    ) -> BatchedTask[Item, Async[Results[T]], T]: ...
    @overload
    def __call__(self, fn: Callable[[list[Item]], None], /) -> BatchedTask[Item, None, None]: ...
    @overload
    def __call__(
        self, fn: Callable[[list[Item]], Results[T]], /
    ) -> BatchedTask[Item, Results[T], T]: ...
