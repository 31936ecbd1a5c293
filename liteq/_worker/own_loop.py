"""The loop that a worker makes for itself, which nothing that a job does may end or hold up."""

import asyncio
import importlib
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import anyio

from liteq._client.current_job import current
from liteq._util.threads import fulfil

T = TypeVar("T")


def run_loop(kind: str, fn: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run `fn` on a new loop in this thread."""
    if kind == "trio":
        anyio.run(fn, backend="trio")
        return
    factory = importlib.import_module(kind).new_event_loop
    with asyncio.Runner(loop_factory=factory) as runner:
        runner.get_loop().set_default_executor(_DaemonExecutor())
        main = runner.get_loop().create_task(fn())
        while not main.done():
            # asyncio leaves its loop when a job stops it, or a job's own task calls sys.exit().
            with suppress(SystemExit, KeyboardInterrupt, RuntimeError):
                runner.get_loop().run_until_complete(main)
        main.result()


class _Call(Future[T]):
    """Lets an attempt know of a thread that runs on after the attempt was cancelled."""

    def __init__(self) -> None:
        super().__init__()
        self._job = current.get(None)

    def cancel(self) -> bool:
        cancelled = super().cancel()
        if not cancelled and self._job and self._job._attempt.told:
            self._job._attempt.threads_left += (self,)
        return cancelled


class _DaemonExecutor(ThreadPoolExecutor):
    """For `asyncio.to_thread`. Python would wait at exit for a stuck thread of its own pool."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._count = 0
        self._most = min(32, (os.cpu_count() or 1) + 4)  # As in Python's own.

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if self._count < self._most:
            threading.Thread(target=self._work, name="liteq-to-thread", daemon=True).start()
            self._count += 1
        future: Future[T] = _Call()
        self._calls.put((future, partial(fn, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in range(self._count):
            self._calls.put(None)

    def _work(self) -> None:
        while call := self._calls.get():
            fulfil(*call)
            del call  # An idle thread should not keep a result alive.
