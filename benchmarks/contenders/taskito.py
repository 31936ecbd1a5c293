import contextlib
import io
import logging
import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import taskito

from benchmarks.application import PLAIN, QUEUE, Application, Call
from benchmarks.contenders import Contender


class Queue(Contender):
    def __init__(self, dsn: str, application: Application = PLAIN, **settings: Any) -> None:
        self.application = application
        self._app = taskito.Queue(dsn, **settings)
        for task in application.tasks:
            limit = None if task.per_key else task.running
            self._app.task(name=task.name, max_concurrent=limit)(lambda payload: self.job(payload))

    def enqueue_each(self, payloads: Iterable[str]) -> None:
        name = self.application.tasks[0].name
        for payload in payloads:
            self._app.enqueue(name, (payload,))

    def enqueue_many(self, calls: list[Call]) -> None:
        batches = defaultdict(list)
        for call in calls:
            batches[call.task.name, call.queue].append(call)
        for (name, queue), batch in batches.items():
            self._app.enqueue_many(
                name,
                [(call.payload,) for call in batch],
                queue=queue,
                delay_list=[call.delay for call in batch],
                unique_keys=[call.unique for call in batch],
            )

    def start(self, queue: str = QUEUE) -> None:
        def work() -> None:
            with contextlib.redirect_stdout(io.StringIO()):  # It prints a banner.
                self._app.run_worker(self.application.queues if queue == QUEUE else [queue])

        # It would log each job, which no other embedded worker here does.
        logging.disable(logging.INFO)
        threading.Thread(target=work, daemon=True).start()

    def unfinished(self) -> int:
        counts = self._app.stats()
        return sum(counts.values()) - counts["completed"]
