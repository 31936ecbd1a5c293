"""A job as its own code sees it."""

import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, ParamSpec, Protocol, SupportsFloat, TypeVar, overload

import msgspec

from liteq._client import waits
from liteq._client.context import current as current
from liteq._client.enqueue import Prepared
from liteq._client.gathering import gathering
from liteq._client.info import METADATA, as_datetime
from liteq._client.job import Job
from liteq._client.params import params_of
from liteq._client.steps import Stepping, Steps
from liteq._client.transaction_steps import TransactionSteps
from liteq._errors import ConfigError, LiteqError
from liteq._model.job import Progress
from liteq._model.stored import Extras
from liteq._util.checks import Duration
from liteq._util.text import printable, shorten

P = ParamSpec("P")
T = TypeVar("T")

_Timeout = Duration | datetime | None

# Why a running job is told to stop. "lost" means that its claim has passed to another worker.
Interruption = Literal["cancel", "shutdown", "lost"]

_LONGEST_MESSAGE = 1000


def current_job() -> "CurrentJob":
    """The job that is running in this thread or async task."""
    try:
        return current.get()
    except LookupError:
        raise ConfigError(
            "current_job() was called outside a job. Enqueue the task instead of calling it; in a "
            "thread of your own, pass the job along."
        ) from None


class Running(Stepping, Protocol):
    """The part of the worker's `Attempt` that the job's own code can reach."""

    extras: Extras
    interruption: Interruption | None
    progress: Progress | None
    steps: Steps | None
    threads_left: tuple[Future[Any], ...]

    @property
    def item_ids(self) -> list[int]: ...

    @property
    def should_stop(self) -> bool: ...

    @property
    def is_last(self) -> bool: ...

    def arguments(self) -> tuple[Sequence[Any], dict[str, Any]]: ...


class CurrentJob(msgspec.Struct, eq=False, dict=True, weakref=True):
    """One attempt at a job."""

    # A Struct, because one is made for every job and a Python constructor is slower.
    _attempt: Running
    _metadata: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<CurrentJob {self.id} ({self.task}), attempt {self.attempt}>"

    @property
    def id(self) -> int:
        return self._attempt.claim.id

    @property
    def task(self) -> str:
        return self._attempt.definition.name

    @property
    def queue(self) -> str:
        return self._attempt.claim.queue

    @property
    def attempt(self) -> int:
        """1 on the first run. A wait, a snooze or a shutdown does not add to it."""
        return self._attempt.claim.attempt

    @property
    def last_attempt(self) -> bool:
        """True if no retry is left, so that a failure now makes the job dead."""
        return self._attempt.is_last

    @property
    def params(self) -> dict[str, Any]:
        """The arguments by parameter name, decoded afresh."""
        return params_of(self._attempt.definition.fn, *self._attempt.arguments())

    @property
    def scheduled_at(self) -> datetime:
        """When the job was first planned to run. For a schedule's job, the time of its tick."""
        return as_datetime(self._attempt.claim.scheduled_at)

    @property
    def cancelled(self) -> bool:
        """Should the job stop? It was cancelled, timed out, or is no longer this worker's.

        A job that has seen it true is taken to have ended early, whatever it returns.
        """
        attempt = self._attempt
        if attempt.should_stop:
            attempt.told = True
            if attempt.steps:
                attempt.steps.running.note_cancelled_was_seen()
        return attempt.told

    @property
    def parents(self) -> list[Job[Any]]:
        """The jobs of `after=`, in the order given. All have finished."""
        return [Job(self._attempt.core, parent) for parent in self._attempt.extras.parents]

    @property
    def items(self) -> list[Job[Any]]:
        """In a batched task, the job of each item, in their order. Otherwise just this job."""
        return [Job(self._attempt.core, item) for item in self._attempt.item_ids]

    @property
    def metadata(self) -> dict[str, Any]:
        if self._metadata is None:
            self._metadata = METADATA.decode_result(self._attempt.extras.metadata) or {}
        return self._metadata

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress for `Job.info()`. It never blocks, and is stored twice a second."""
        amounts = _amount(done), None if total is None else _amount(total)
        self._attempt.progress = amounts if message is None else (*amounts, _message(message))

    def step(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `fn` and store its result. A later attempt gets that result, with no call."""
        return self._steps().step(name, fn, *args, **kwargs)

    @overload
    async def astep(
        self, name: str, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def astep(
        self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    async def astep(self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`step` for an async job. `fn` is called on the event loop."""
        return await self._steps().astep(name, fn, *args, **kwargs)

    def sleep(self, name: str, time: Duration | datetime) -> None:
        """Wait for a duration or until a time, holding nothing. The first call fixes its end."""
        waits.wait(self._steps(), "sleep", name, waits.sleeping(time))

    async def asleep(self, name: str, time: Duration | datetime) -> None:
        await waits.await_(self._steps(), "sleep", name, waits.sleeping(time))

    @overload
    def receive(self, name: str, *, timeout: _Timeout = None, type: type[T]) -> T: ...
    @overload
    def receive(self, name: str, *, timeout: _Timeout = None, type: Any = Any) -> Any: ...
    def receive(self, name: str, *, timeout: _Timeout = None, type: Any = Any) -> Any:
        """Wait for a signal of this name, and return its value or raise SignalTimeout."""
        return waits.wait(self._steps(), "receive", name, waits.receiving(timeout, type))

    @overload
    async def areceive(self, name: str, *, timeout: _Timeout = None, type: type[T]) -> T: ...
    @overload
    async def areceive(self, name: str, *, timeout: _Timeout = None, type: Any = Any) -> Any: ...
    async def areceive(self, name: str, *, timeout: _Timeout = None, type: Any = Any) -> Any:
        return await waits.await_(self._steps(), "receive", name, waits.receiving(timeout, type))

    @overload
    def gather(
        self,
        name: str,
        children: Iterable[Prepared[T]],
        *,
        return_exceptions: Literal[False] = False,
    ) -> list[T]: ...
    @overload
    def gather(
        self, name: str, children: Iterable[Prepared[T]], *, return_exceptions: bool
    ) -> list[T | LiteqError]: ...
    def gather(
        self, name: str, children: Iterable[Prepared[Any]], *, return_exceptions: bool = False
    ) -> list[Any]:
        """Enqueue these jobs once, wait until all have ended, and return the results in order."""
        go = gathering(self._attempt.core, children, return_exceptions)
        return waits.wait(self._steps(), "gather", name, go)

    @overload
    async def agather(
        self,
        name: str,
        children: Iterable[Prepared[T]],
        *,
        return_exceptions: Literal[False] = False,
    ) -> list[T]: ...
    @overload
    async def agather(
        self, name: str, children: Iterable[Prepared[T]], *, return_exceptions: bool
    ) -> list[T | LiteqError]: ...
    async def agather(
        self, name: str, children: Iterable[Prepared[Any]], *, return_exceptions: bool = False
    ) -> list[Any]:
        go = gathering(self._attempt.core, children, return_exceptions)
        return await waits.await_(self._steps(), "gather", name, go)

    def using(self, *, connection: object) -> TransactionSteps:
        """Steps whose records commit with the open transaction of `connection`."""
        return TransactionSteps(self._steps(), connection)

    def _steps(self) -> Steps:
        attempt = self._attempt
        if attempt.steps is None:
            if attempt.definition.batching:
                raise ConfigError(
                    f"{self.task} is batched, and its next call may have other items, so it can "
                    "have no steps or waits. Enqueue a job of another task for those."
                )
            made = Steps(attempt)
            attempt.steps = attempt.steps or made  # A thread of the job's may have come first.
        return attempt.steps


def _amount(value: float) -> float:
    if isinstance(value, int) and 0 <= value < 2**63:
        return int(value)
    with suppress(OverflowError, TypeError, ValueError):
        if isinstance(value, SupportsFloat) and 0 <= float(value) < math.inf:
            return float(value)
    raise ConfigError(f"Progress of {value!r:.80} cannot be stored. Give a number of 0 or more.")


def _message(text: str) -> str:
    if not isinstance(text, str):
        raise ConfigError(f"message={text!r:.80} is not text. Give a str.")
    return printable(shorten(text, _LONGEST_MESSAGE), keep="\n\t")
