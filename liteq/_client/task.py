"""A function that can be enqueued."""

import copy
import functools
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Generic, ParamSpec, Protocol, Self, TypeVar, Unpack, cast, overload

from liteq._client.config import Config
from liteq._client.core import Core
from liteq._client.definition import Definition
from liteq._client.enqueue import Prepared, asubmit, submit
from liteq._client.job import Job
from liteq._client.new_job import fill, template
from liteq._client.options import JobOptions, merged
from liteq._codec.methods import Method, method_of
from liteq._errors import ConfigError
from liteq._model.stored import NewJob

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class Task(Generic[P, R, T]):
    """A registered function. `R` is what a call returns, and `T` is what its job gives.

    The two differ for an `async def`, whose call returns a coroutine.
    """

    def __init__(
        self, core: Core, definition: Definition, options: Mapping[str, Any] | None = None
    ) -> None:
        if definition.fn and options is None:
            functools.update_wrapper(self, definition.fn, updated=())
        self.name = definition.name
        self._core = core
        self._definition = definition
        self._options = options or {}
        self._connection = self._options.get("connection")
        self._blank: tuple[Config, NewJob] | None = None

    def __repr__(self) -> str:
        return f"<Task {self.name}>"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the function here and now, with no job."""
        if self._definition.fn is None:
            raise ConfigError(f"{self.name} is known here only by name. Use .enqueue(…).")
        return cast(R, self._definition.fn(*args, **kwargs))

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
        """Commit a job that calls the function with these arguments."""
        return submit(self._core, (self._job(args, kwargs),), self._connection)[0]

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
        return (await asubmit(self._core, (self._job(args, kwargs),), self._connection))[0]

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Prepared[T]:
        """Check and encode a call for `enqueue_many`, `schedule` or `gather`. Stores nothing."""
        return Prepared(self._core, self._job(args, kwargs), self._connection)

    def using(self, **options: Unpack[JobOptions]) -> "Task[P, R, T]":
        """The same task with other options for its jobs. Durations are seconds or timedeltas."""
        combined = merged(self._options, options, self._core.config.max_payload)
        return Task(self._core, self._definition, combined)

    def _job(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NewJob:
        config = self._core.config
        if self._blank is None or self._blank[0] is not config:
            self._blank = config, template(self._definition, self._options, config.keep)
        return fill(self._blank[1], self._definition, args, kwargs, config.max_payload)


class _MethodTask(Task[P, R, T]):
    """A task in a class's body. Reached through an instance, a direct call gets that instance."""

    _method: Method
    _receiver: tuple[object, ...] = ()

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None:
            return self
        bound = copy.copy(self)
        bound._receiver = (instance,)
        return bound

    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        bound, fits = (*self._receiver, *args), self._method.fits
        # A caller may pass `self` by hand, as `enqueue` requires.
        by_hand = self._repeats_receiver(args) or not fits(bound, kwargs)
        return super().__call__(*(args if by_hand and fits(args, kwargs) else bound), **kwargs)

    def using(self, **options: Unpack[JobOptions]) -> Self:
        other = copy.copy(self)
        vars(other).update(vars(super().using(**options)))
        return other

    def _repeats_receiver(self, args: tuple[Any, ...]) -> bool:
        return any(
            a is b and not isinstance(a, type) for a, b in zip(args, self._receiver, strict=False)
        )

    def _job(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NewJob:
        # In `a.merge.enqueue(b)`, b would pass for `self`.
        may_shift = self._receiver and not self._repeats_receiver(args)
        if may_shift and self._method.has_instance(args, kwargs) and args:
            raise self._method.refusal()
        return super()._job(args, kwargs)


def task_of(core: Core, definition: Definition) -> Task[..., Any, Any]:
    if (method := method_of(definition.name, definition.fn)) is None:
        return Task(core, definition)
    task: _MethodTask[..., Any, Any] = _MethodTask(core, definition)
    task._method = method
    return task


class Decorator(Protocol):
    """The type of `@app.task(…)`, which keeps the function's parameters and result."""

    @overload
    def __call__(
        self, fn: Callable[P, Coroutine[Any, Any, T]], /
    ) -> Task[P, Coroutine[Any, Any, T], T]: ...
    @overload
    def __call__(self, fn: Callable[P, T], /) -> Task[P, T, T]: ...
