import contextlib
import threading
import time
from collections.abc import Iterable

from huey import SqliteHuey
from huey.consumer import Consumer, ConsumerStopped

from benchmarks.application import PLAIN, QUEUE, Application, Call
from benchmarks.contenders import Contender


class Queue(Contender):
    def __init__(
        self,
        dsn: str,
        application: Application = PLAIN,
        fsync: bool = False,
        poll: float | None = None,
    ) -> None:
        def job(payload: str) -> object:
            return self.job(payload)

        self.application = application
        self._storage = {"filename": dsn, "fsync": fsync}
        self._polling = {"initial_delay": poll, "max_delay": poll} if poll else {}
        self.app = SqliteHuey(QUEUE, **self._storage)
        self._tasks = {task: self.app.task(name=task.name)(job) for task in application.tasks}
        self.unfinished()

    def enqueue_each(self, payloads: Iterable[str]) -> None:
        task = self._tasks[self.application.tasks[0]]
        for payload in payloads:
            task(payload)

    def enqueue_many(self, calls: list[Call]) -> None:
        # huey has no bulk enqueue. These are the rows that it would write, in one commit.
        tasks = (self._tasks[call.task].s(call.payload, delay=call.delay) for call in calls)
        rows = [(QUEUE, self.app.serialize_task(task)) for task in tasks]
        with self.app.storage.db(commit=True) as cursor:
            cursor.executemany("INSERT INTO task (queue, data, priority) VALUES (?, ?, 0)", rows)

    def start(self, queue: str = QUEUE) -> None:
        huey = self.app if queue == QUEUE else SqliteHuey(queue, **self._storage)
        self._consumer = huey.create_consumer(workers=1, **self._polling)
        self._consumer.start()
        threading.Thread(target=self._supervise, args=[self._consumer], daemon=True).start()

    def stop(self) -> None:
        self._consumer.stop(graceful=True)

    def unfinished(self) -> int:
        return int(self.app.pending_count() + self.app.scheduled_count())

    @staticmethod
    def _supervise(consumer: Consumer) -> None:
        """What `Consumer.run` does after `start`, which only the main thread may call."""
        checked = time.monotonic()
        with contextlib.suppress(ConsumerStopped):
            while True:
                checked = consumer.loop(checked)
