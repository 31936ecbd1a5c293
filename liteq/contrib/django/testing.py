"""The test kit, for jobs that use the ORM."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import Any

from asgiref.sync import AsyncToSync, async_to_sync, sync_to_async
from django.db import connections

from liteq import testing
from liteq.contrib.django._api import base
from liteq.contrib.django._app import app_of
from liteq.contrib.django._store import _in_transaction
from liteq.testing import _loops
from liteq.testing._runner import Runner
from liteq.testing._stepper import Run

__all__ = ["Sandbox"]


class _Runner(Runner):
    """Keeps the ORM on the test's thread."""

    def run(self, seconds: float, run: Run, *, eager: bool = False) -> None:
        if _loops.loop_is_running():
            super().run(seconds, run, eager=eager)
        else:
            async_to_sync(self._arun_for_thread)(seconds, run, eager)

    async def _arun_for_thread(self, seconds: float, run: Run, eager: bool) -> None:
        # A job has a new context, so asgiref finds this thread by the loop. If the loop was running
        # already, as under `aenqueue`, it would find a wait that is further down the stack.
        executors, loop = AsyncToSync.loop_thread_executors, asyncio.get_running_loop()
        outer, executors[loop] = executors.get(loop), AsyncToSync.executors.current
        try:
            await self.arun(seconds, run, eager=eager)
        finally:
            del executors[loop]
            if outer:
                executors[loop] = outer

    async def call(self, fn: Callable[[], Any]) -> Any:
        return await sync_to_async(fn)()


class Sandbox(testing.Sandbox):
    """A sandbox for an entry of TASKS. Jobs use the test's connection, and so see its rows."""

    _runner_class = _Runner

    def __init__(
        self,
        alias: str = "default",
        *,
        now: datetime | None = None,
        schedules: bool = True,
        eager: bool = False,
    ) -> None:
        self._app = app_of(alias)
        self._app._discover()
        super().__init__(self._app, now=now, schedules=schedules, eager=eager)

    def _inbox_connection(self) -> object:
        entry = self._app._core._entry
        if not (entry and entry.database) or _loops.loop_is_running():
            return None
        connection = connections[entry.database]
        if connection.connection is None or connection.needs_rollback:
            return None
        try:
            connection.cursor().close()
        except (AssertionError, RuntimeError):  # The test may not use this database.
            return None
        return connection

    def _joined_connection(self) -> object:
        entry = self._app._core._entry
        if entry and entry.database and _in_transaction(connection := connections[entry.database]):
            return connection
        return None

    def _name_of(self, task: Any) -> str:
        return super()._name_of(self._app._declare(task) if isinstance(task, base.Task) else task)
