"""Calling a function in another thread, as the async form of each method does."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

    from anyio import CapacityLimiter
    from anyio.lowlevel import RunVar

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 16


@functools.cache
def _limiters() -> "RunVar[CapacityLimiter | None]":
    from anyio.lowlevel import RunVar

    return RunVar("liteq_limiter", None)


async def off_loop(fn: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `fn` in a thread, without using the capacity that anyio shares with the application."""
    import anyio.to_thread

    limiter = _limiters().get()
    if limiter is None:
        limiter = anyio.CapacityLimiter(_THREADS)
        _limiters().set(limiter)
    call = functools.partial(fn, *args, **kwargs)
    return await anyio.to_thread.run_sync(call, limiter=limiter, abandon_on_cancel=True)


def fulfil(future: "Future[T]", fn: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(fn())
        except BaseException as error:
            future.set_exception(error)
