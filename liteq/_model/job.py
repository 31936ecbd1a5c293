"""A job on its way from an enqueue, through a claim, to its outcome."""

from typing import Literal

from msgspec import Struct

from liteq._model.stored import Failure, NewJob, Rule
from liteq._model.waits import WaitKey

State = Literal["waiting", "ready", "running", "done", "dead", "cancelled"]


STATES: tuple[State, ...] = ("waiting", "ready", "running", "done", "dead", "cancelled")


FINISHED = ("done", "dead", "cancelled")

# Added to the unique key of a job that has started, when another follows it. No key has a tab.
EARLIER = "\tearlier"


class RenamedJob(NewJob, gc=False):
    """A job whose unique key may be held under a former name of its task."""

    aliases: tuple[str, ...] = ()


class Inserted(Struct, gc=False):
    ids: list[int]
    duplicates: frozenset[int] = frozenset()  # Positions in `ids` of jobs that already existed.


class Claim(Struct, gc=False):
    """A worker's hold on a job. Its token is void once the job stops running."""

    id: int
    token: int
    task: str
    queue: str
    payload: bytes | str
    pin: int
    scheduled_at: float
    waited: float
    claimed_at: float
    extras: bytes | str | None = None
    attempt: int = 1
    failures: int = 0
    crashes: int = 0
    gate: str | None = None
    plain: bool = True  # A first run with no limit, link, tag, signal or expiry.
    expired: bool = False
    priority: int = 0
    has_unique_key: bool = False


class Batching(Struct, frozen=True):
    """A batched task's call begins with `size` items, or when one has waited `max_wait`."""

    size: int
    max_wait: float


class ClaimFilter(Struct, gc=False):
    """The jobs that a worker will take."""

    worker: str
    tasks: frozenset[str]
    queues: frozenset[str] | None
    pins: frozenset[int]

    def admits(self, queue: str, task: str, pin: int) -> bool:
        serves = self.queues is None or queue in self.queues
        return serves and task in self.tasks and pin in self.pins


class Route(Struct, frozen=True):
    """Where a job belongs by its task's definition, which its producer may not have known."""

    pin: int
    gate: str | None
    rule: Rule | None


Verdict = Literal[
    "done", "retry", "dead", "cancelled", "crashed", "snoozed", "waiting", "released", "declined"
]


# How much is done, of what total, and perhaps a message.
Progress = tuple[float, float | None, *tuple[str, ...]]


class Outcome(Struct, gc=False):
    """How a claim ends. A `released` job began and a `declined` one did not; both run again."""

    id: int
    token: int
    verdict: Verdict
    result: str | None = None
    keep: float = 0.0
    result_only: bool = False  # A success with nothing to store but its result.
    duration: float = 0.0
    delay: float = 0.0
    failure: Failure | None = None
    progress: Progress | None = None
    route: Route | None = None
    final: bool = False  # A crash that is the job's last.
    wait: WaitKey | None = None  # What the job waits for, or the wait whose error killed it.
    batch_size: int | None = None  # Its batch failed, so its next has at most this many items.
    may_have_run: bool = False  # Of a claim that is declined. It may then have stored steps.


class ClaimResult(Struct, gc=False):
    claims: list[Claim]
    due_in: float | None  # Until `Jobs.advance` has something to do.
    refused: list[int]  # Outcomes whose token was void.
    dead_ids: list[int]
    contended: bool = False  # Others had locked ready jobs, and may not take them.
    postponed: tuple[Outcome, ...] = ()  # Not stored yet: an open transaction holds their rows.
    readied: bool = False  # The request asked for `advance`, and that made jobs ready.


class ProgressUpdate(Struct):
    """News of a job that is still running."""

    id: int
    token: int
    progress: Progress | None = None
    overdue: bool = False
    alone: bool = False
