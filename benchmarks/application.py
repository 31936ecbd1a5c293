"""The applications that contenders run, described in no contender's terms."""

import random
from dataclasses import dataclass
from typing import NamedTuple

QUEUE = "default"
ELSEWHERE = "elsewhere"
PAYLOAD_SIZE = 100
KEY_SIZE = 8


class Task(NamedTuple):
    name: str
    running: int | None = None
    per_key: bool = False


class Call(NamedTuple):
    task: Task
    queue: str
    payload: str
    delay: float | None
    unique: str | None


@dataclass(frozen=True)
class Application:
    """Jobs are dealt evenly to its tasks, queues and limit keys."""

    task_count: int = 1
    queue_count: int = 1
    key_count: int = 1
    limits: tuple[tuple[int, bool], ...] = ()  # `running` and `per_key` of the first tasks.
    result: object = None
    delayed_share: float = 0
    unique_share: float = 0

    @property
    def tasks(self) -> list[Task]:
        limits = dict(enumerate(self.limits))
        return [Task(f"job{n}", *limits.get(n, ())) for n in range(self.task_count)]

    @property
    def queues(self) -> list[str]:
        return [QUEUE, *(f"queue{n}" for n in range(1, self.queue_count))]

    def calls(self, count: int) -> list[Call]:
        tasks, queues, text = self.tasks, self.queues, payload()[KEY_SIZE:]
        chance = random.Random(0).random
        return [
            Call(
                tasks[n % len(tasks)],
                queues[n % len(queues)],
                f"{n // len(tasks) % self.key_count:0{KEY_SIZE}}{text}",
                0.2 if chance() < self.delayed_share else None,
                f"unique{n}" if chance() < self.unique_share else None,
            )
            for n in range(count)
        ]


def payload(size: int = PAYLOAD_SIZE) -> str:
    # Random, or Postgres would compress a large one to nothing.
    return random.Random(0).randbytes(size // 2).hex()


def limit_key(payload: str) -> str:
    return payload[:KEY_SIZE]


def with_keys(count: int) -> Application:
    """One task, of which one job for each key may run at a time."""
    return Application(key_count=count, limits=((1, True),))


PLAIN = Application()
MIXED = Application(
    task_count=20,
    queue_count=5,
    key_count=100,
    limits=((5, False), (1, True)),
    result={"status": "sent", "id": 4711},
    delayed_share=0.1,
    unique_share=0.1,
)
