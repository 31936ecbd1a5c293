import asyncio
from collections.abc import Iterable
from functools import cache
from typing import Any

import liteq
from benchmarks.application import PLAIN, QUEUE, Application, Call, Task, limit_key
from benchmarks.contenders import Contender


class Queue(Contender):
    def __init__(
        self,
        dsn: str,
        application: Application = PLAIN,
        body: str = "sync",
        concurrency: int | None = None,
        own_queue_only: bool = False,
        pin: int | None = None,
        fair: bool = False,
        **app_options: Any,
    ) -> None:
        def sync(payload: str) -> object:
            return self.job(payload)

        async def asynchronous(payload: str) -> object:
            return self.job(payload)

        async def sleeping(payload: str) -> None:
            self.job(payload)
            await asyncio.sleep(0.2)

        def step(payload: str) -> object:
            return liteq.current_job().step("only", self.job, payload)

        def five_steps(payload: str) -> None:
            job = liteq.current_job()
            job.step("first", self.job, payload)
            for name in ("second", "third", "fourth", "fifth"):
                job.step(name, len, payload)

        def batch(payloads: list[str]) -> None:
            for payload in payloads:
                self.job(payload)

        function = {
            "sync": sync,
            "async": asynchronous,
            "sleeping": sleeping,
            "step": step,
            "five steps": five_steps,
            "batch": batch,
        }[body]
        self.application = application
        self.concurrency = concurrency
        self._own_queue_only = own_queue_only
        self.app = liteq.App(dsn, migrate=True, **app_options)
        declare: Any = self.app.batched if body == "batch" else self.app.task
        turns = limit_key if fair else None
        self._tasks = {
            task: declare(name=task.name, limit=_limit(task), fair=turns)(function)
            for task in application.tasks
        }
        self.task = self._tasks[application.tasks[0]]
        if pin is not None:
            self.pinned_task = self.app.task(name="pinned", worker=pin)(function)
        self.app.counts()

    def enqueue_each(self, payloads: Iterable[str]) -> None:
        for payload in payloads:
            self.task.enqueue(payload)

    def enqueue_many(self, calls: list[Call]) -> None:
        @cache
        def variant(task: Task, queue: str, delay: float | None, unique: str | None) -> Any:
            options = {"queue": queue, "delay": delay, "unique_key": unique}
            return self._tasks[task].using(**{k: v for k, v in options.items() if v})

        self.app.enqueue_many(
            variant(call.task, call.queue, call.delay, call.unique).prepare(call.payload)
            for call in calls
        )

    def worker(self, queue: str = QUEUE) -> "liteq.Worker":
        queues = [queue] if self._own_queue_only or queue != QUEUE else None
        return liteq.Worker(self.app, concurrency=self.concurrency, queues=queues)

    def start(self, queue: str = QUEUE) -> None:
        self._worker = self.worker(queue)
        self._worker.start()

    def stop(self) -> None:
        self._worker.stop()

    def unfinished(self) -> int:
        counts = self.app.counts()
        return sum(counts.values()) - counts["done"]

    def finish_all(self) -> None:
        """Run every ready job, quickly, to prepare a store."""
        self.on_job = lambda payload: None
        liteq.Worker(self.app, concurrency=500).run(burst=True)


def _limit(task: Task) -> liteq.Limit | None:
    if task.running is None:
        return None
    return liteq.Limit(running=task.running, key=limit_key if task.per_key else None)
