"""Keeping a background worker, such as a web server's, from running a sandbox's jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from liteq._client.core import Core
from liteq._util.waiting import RequestThread
from liteq._worker.run import Run
from liteq._worker.waking import Flag
from liteq._worker.worker import Worker


class HeldWorkers:
    """Owns the workers that were started in the background, and are kept from beginning."""

    def __init__(self) -> None:
        self._held: list[tuple[Run, Flag]] = []

    @contextmanager
    def holding(self, core: Core) -> Iterator[None]:
        serve = Worker._serve

        async def serve_later(worker: Worker, run: Run) -> None:
            if worker._core is core and run.restarts and not run.started:
                self._held.append((run, begin := Flag()))
                run.asked_to_stop.when_set(begin.set)
                run.started.set()
                await begin.await_()
                if run.asked_to_stop:
                    return
            await serve(worker, run)

        with patch.object(Worker, "_serve", serve_later):
            yield

    def release_at_waits_on(self, watcher: RequestThread[Any]) -> None:
        submit = watcher.submit

        def release_and_submit(request: Any) -> None:
            self.release()
            submit(request)

        watcher.submit = release_and_submit  # type: ignore[method-assign]

    def release(self) -> bool:
        """For a test that waits for a result, which only a worker can give. Is there one?"""
        for _, begin in self._held:
            begin.set()
        return any(not run.is_over for run, _ in self._held)
