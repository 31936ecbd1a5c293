from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import awa

from benchmarks.application import PLAIN, QUEUE, Application, Call
from benchmarks.contenders import Contender
from benchmarks.contenders._loop import Loop


@dataclass
class Arguments:
    payload: str


class Queue(Contender):
    def __init__(
        self, dsn: str, application: Application = PLAIN, workers: int = 10, **settings: Any
    ) -> None:
        self.application = application
        self._workers = workers
        self._settings = settings
        self._client = awa.AsyncClient(dsn)
        self._loop = Loop()
        self._loop.run(self._client.migrate())
        # The first worker would do this, but a bulk enqueue needs it sooner.
        self._loop.run(self._client.install_queue_storage())

    def enqueue_many(self, calls: list[Call]) -> None:
        # Options belong to a whole batch. A unique job's key is made from its arguments.
        batches = defaultdict(list)
        for call in calls:
            arguments = Arguments(call.payload + (call.unique or ""))
            batches[call.task.name, call.queue, call.delay, bool(call.unique)].append(arguments)
        for (name, queue, delay, unique), batch in batches.items():
            run_at = datetime.now(UTC) + timedelta(seconds=delay) if delay else None
            unique_opts = {"by_args": True} if unique else None
            self._loop.run(
                self._client.enqueue_many_copy(
                    batch, kind=name, queue=queue, run_at=run_at, unique_opts=unique_opts
                )
            )

    def start(self, queue: str = QUEUE) -> None:
        async def job(job: Any) -> None:
            self.job(job.args.payload)

        async def launch() -> None:
            queues = self.application.queues
            for number, task in enumerate(self.application.tasks):
                queue = queues[number % len(queues)]
                self._client.task(Arguments, kind=task.name, queue=queue)(job)
            await self._client.start([(name, self._workers) for name in queues], **self._settings)

        self._loop.run(launch())

    def unfinished(self) -> int:
        states = ("scheduled", "available", "running", "retryable", "failed")
        queues = self._loop.run(self._client.queue_stats())
        return sum(getattr(queue, state) for queue in queues for state in states)
