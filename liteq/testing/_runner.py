"""Running a sandbox's jobs from sync or async code, when asked or eagerly."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any

import anyio

from liteq._client.core import Core
from liteq._client.current_job import current
from liteq.testing import _loops
from liteq.testing._stepper import Run, Stepper, Steps
from liteq.testing._store import SandboxStore

MAX_ATTEMPTS = 10_000
_DEEPEST = 8  # Jobs that enqueue jobs nest this far, and then run one after another.
_WAIT_FOR_TURN = 5.0

_in_run = ContextVar("liteq_in_run", default=False)


class Runner:
    """Owns the runs that are under way. One that begins inside another shares its lifespan."""

    def __init__(self, core: Core, store: SandboxStore, *, schedules: bool) -> None:
        self.stepper = partial(Stepper, core, store, schedules=schedules)
        self._core = core
        self._uncommitted = store.database.uncommitted
        self._runs: list[Run] = []  # From before the lifespan until after it.
        self._depths: set[int] = set()  # Those of the runs that are taking steps.
        self._lock = threading.Lock()
        self._loop = threading.local()

    def run(self, seconds: float, run: Run, *, eager: bool = False) -> None:
        with (
            self._entered(run, eager) as lifespan,
            self._loop_inside(lifespan) as await_,
            self._steps(seconds, run, eager) as due,
        ):
            for step in due:
                step.value = (await_ if step.is_async else _loops.call_without_loop)(step.call)

    async def arun(self, seconds: float, run: Run, *, eager: bool = False) -> None:
        with self._entered(run, eager) as lifespan:
            async with lifespan or nullcontext():
                with self._steps(seconds, run, eager) as due:
                    for step in due:
                        step.value = await (step.call() if step.is_async else self.call(step.call))

    async def call(self, fn: Callable[[], Any]) -> Any:
        """Call sync code during `arun`."""
        return _loops.call_without_loop(fn)

    # For an eager sandbox.

    def after_change(self, *, is_enqueue: bool) -> None:
        if run := self._eager_run(is_enqueue):
            self.run(0, run, eager=True)

    async def aafter_change(self, *, is_enqueue: bool) -> None:
        # Another task's run could end its lifespan under ours, but may also be waiting for us.
        with anyio.move_on_after(_WAIT_FOR_TURN):
            while self._runs and not _in_run.get() and current.get(None) is None:
                await anyio.sleep(0.001)
        if run := self._eager_run(is_enqueue):
            await self.arun(0, run, eager=True)

    def after_commit(self) -> None:
        if self._has_committed():
            self.after_change(is_enqueue=True)

    async def aafter_commit(self) -> None:
        if self._has_committed():
            await self.aafter_change(is_enqueue=True)

    def _has_committed(self) -> bool:
        self._uncommitted.look()
        return self._uncommitted.newly_committed

    def _eager_run(self, is_enqueue: bool) -> Run | None:
        """None where a run that is under way will come to the jobs by itself."""
        if not (runs := [*self._runs]):
            return Run(MAX_ATTEMPTS)
        return runs[0] if is_enqueue and 0 < len(self._depths) < _DEEPEST else None

    @contextmanager
    def _entered(self, run: Run, eager: bool) -> Iterator[AbstractAsyncContextManager[None] | None]:
        """Gives the lifespan to enter, unless the run is inside it already."""
        shared = eager and self._depths
        self._runs.append(run)
        token = _in_run.set(True)
        try:
            yield None if shared else self._core.hooks.lifespan()
        finally:
            _in_run.reset(token)
            self._runs.remove(run)

    @contextmanager
    def _loop_inside(
        self, lifespan: AbstractAsyncContextManager[None] | None
    ) -> Iterator[_loops.Await]:
        paused = getattr(self._loop, "paused", None)
        if _loops.loop_is_running():
            with _loops.loop_in_thread(lifespan or nullcontext()) as await_:
                yield await_
        elif lifespan is None:
            # What the lifespan has made may work only on its loop.
            yield paused or _await_in_thread
        else:
            with _loops.paused_loop(lifespan) as await_:
                self._loop.paused = partial(self._resume, await_)
                try:
                    yield self._loop.paused
                finally:
                    self._loop.paused = paused

    def _resume(self, await_: _loops.Await, fn: Callable[[], Any]) -> Any:
        paused, self._loop.paused = self._loop.paused, None
        try:
            return await_(fn)
        finally:
            self._loop.paused = paused

    @contextmanager
    def _steps(self, seconds: float, run: Run, eager: bool) -> Iterator[Steps]:
        with self._lock:
            self._depths.add(depth := max(self._depths, default=-1) + 1)
        try:
            steps = self.stepper(depth=depth).steps(seconds, run, eager=eager)
            with run.keeping_errors(), closing(steps):
                yield steps
        finally:
            with self._lock:
                self._depths.remove(depth)


def _await_in_thread(fn: Callable[[], Any]) -> Any:
    with _loops.loop_in_thread(nullcontext()) as await_:
        return await_(fn)
