"""Running sync and async code side by side in one thread, each as it would be in a worker."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from typing import Any

import anyio
from anyio.from_thread import start_blocking_portal

# Awaits what a function returns, for sync code.
Await = Callable[[Callable[[], Any]], Any]


def loop_is_running() -> bool:
    try:
        anyio.get_current_task()
    except RuntimeError:
        return False
    return True


def call_without_loop(fn: Callable[[], Any]) -> Any:
    """A worker's threads have no running loop, so a sync job may call `asyncio.run`."""
    loop = asyncio._get_running_loop()
    with ExitStack() as restore:
        # From Python 3.14 a thread has one current task, so no other loop's task could start.
        if loop and (task := asyncio.current_task()):
            asyncio._leave_task(loop, task)
            restore.callback(asyncio._enter_task, loop, task)
        restore.callback(asyncio._set_running_loop, loop)
        asyncio._set_running_loop(None)
        return fn()


@contextmanager
def paused_loop(lifespan: AbstractAsyncContextManager[None]) -> Iterator[Await]:
    """A loop that is inside `lifespan`, and runs only while it is given something to await."""
    entered, leave = asyncio.Event(), asyncio.Event()

    # One task both enters and leaves, as a task group or a cancel scope requires.
    async def hold() -> None:
        try:
            async with lifespan:
                entered.set()
                await leave.wait()
        finally:
            entered.set()

    # With a factory, the runner leaves the thread's current loop as it is.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop = runner.get_loop()
        holder = loop.create_task(hold())
        loop.run_until_complete(entered.wait())
        if holder.done():
            holder.result()
        try:
            yield lambda fn: runner.run(fn())
        finally:
            leave.set()
            loop.run_until_complete(holder)


@contextmanager
def loop_in_thread(lifespan: AbstractAsyncContextManager[None]) -> Iterator[Await]:
    """The same for a thread whose own loop is in the middle of a sync call."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(lifespan):
        yield portal.call
