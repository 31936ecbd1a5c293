from collections.abc import Iterable
from datetime import timedelta

import asyncpg
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks.application import PLAIN, QUEUE, Application, Call
from benchmarks.contenders import Contender
from benchmarks.contenders._loop import Loop

BULK = 1000
# Compiling its claim query costs more than running it.
SESSION = {"jit": "off"}


class Queue(Contender):
    def __init__(self, dsn: str, application: Application = PLAIN, batch_size: int = 10) -> None:
        self.application = application
        self._batch_size = batch_size
        self._loop = Loop()
        self._loop.run(self._open(dsn))

    def enqueue_each(self, payloads: Iterable[str]) -> None:
        name = self.application.tasks[0].name

        async def enqueue() -> None:
            for payload in payloads:
                await self._queries.enqueue(name, payload.encode())

        self._loop.run(enqueue())

    def enqueue_many(self, calls: list[Call]) -> None:
        async def enqueue() -> None:
            async with self._connection.transaction():
                for first in range(0, len(calls), BULK):
                    batch = calls[first : first + BULK]
                    await self._queries.enqueue(
                        [call.task.name for call in batch],
                        [call.payload.encode() for call in batch],
                        [0] * len(batch),
                        [timedelta(seconds=call.delay or 0) for call in batch],
                        [call.unique for call in batch],
                    )

        self._loop.run(enqueue())

    def start(self, queue: str = QUEUE) -> None:
        async def job(job: Job) -> None:
            self.job((job.payload or b"").decode())

        self._manager = QueueManager(Queries(AsyncpgPoolDriver(self._pool)))
        for task in self.application.tasks:
            name = task.name if queue == QUEUE else queue
            limit = 0 if task.per_key else task.running or 0
            self._manager.entrypoint(name, concurrency_limit=limit)(job)
        self._running = self._loop.submit(self._manager.run(batch_size=self._batch_size))

    def stop(self) -> None:
        async def shut_down() -> None:
            self._manager.shutdown.set()

        self._loop.run(shut_down())
        self._running.result()

    def unfinished(self) -> int:
        return sum(size.count for size in self._loop.run(self._queries.queue_size()))

    async def _open(self, dsn: str) -> None:
        self._connection = await asyncpg.connect(dsn, server_settings=SESSION)
        # With a pool, the worker claims and settles at the same time.
        self._pool = await asyncpg.create_pool(dsn, min_size=4, max_size=4, server_settings=SESSION)
        self._queries = Queries(AsyncpgDriver(self._connection))
        if not await self._queries.has_table("pgqueuer"):
            await self._queries.install()
