"""What the store tells an operator."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from liteq._model.job import State
from liteq._model.stored import Profile, Rule
from liteq._model.worker import WorkerRecord


class JobRow(Struct):
    """All that the store knows of a job. `stage` is finer than its public state."""

    id: int
    stage: str
    task: str
    queue: str
    priority: int
    pin: int
    gate: str | None
    unique_key: str | None
    attempts: int
    crashes: int
    worker: str | None
    overdue: bool
    enqueued_at: float
    scheduled_at: float
    due_at: float | None
    expires_at: float | None
    started_at: float | None
    finished_at: float | None
    progress: str | None
    errors: bytes | str | None
    extras: bytes | str | None
    payload: bytes | str | None
    result: bytes | str | None
    cancelling: bool = False
    progress_message: str | None = None
    children: dict[State, int] | None = None
    tags: tuple[str, ...] = ()


class QueueRow(Struct):
    name: str
    paused: bool = False
    waiting: int = 0
    ready: int = 0
    running: int = 0
    dead: int = 0
    oldest_ready_age: float | None = None


class Counts(Struct):
    queues: list[QueueRow]
    done: int
    cancelled: int
    earliest: float | None = None  # When the oldest count was taken, unless all are of now.


class WorkerRow(Struct):
    record: WorkerRecord
    profile: Profile
    running: int
    overdue: int = 0  # Slots held by threads that are past their timeout.


class Search(Struct, frozen=True):
    """A test of one of a job's texts. SQL narrows the jobs by `pieces`; `accepts` decides."""

    part: Literal["arguments", "extras", "errors"]
    pieces: tuple[tuple[str, ...], ...]  # A text that passes has one piece out of each tuple.
    accepts: Callable[[bytes | str], bool]


class JobFilter(Struct, frozen=True):
    ids: tuple[int, ...] | None = None
    state: State | tuple[State, ...] | None = None
    queue: str | None = None
    task: str | None = None
    error: str | None = None  # The class name of a dead job's error.
    before: int | None = None  # Only lower ids, for paging.
    older_than: float | None = None  # Since it finished or, if it has not, was enqueued.
    aliases: tuple[str, ...] = ()  # Former names of `task`, whose jobs match too.
    above: int | None = None  # Only higher ids, for paging from the oldest.
    tags: tuple[str, ...] = ()  # All of them.
    unique_key: str | None = None
    parent: int | None = None  # Its dependants, and the jobs that it gathers.
    searches: tuple[Search, ...] = ()

    @property
    def states(self) -> tuple[State, ...]:
        """An empty tuple matches every state."""
        return (self.state,) if isinstance(self.state, str) else self.state or ()


class DeadRow(Struct):
    """The dead jobs of one task that share an error class, and the newest of them."""

    error: str
    task: str
    count: int
    newest: int
    message: str
    died_at: float


class Obstacles(Struct):
    """What, outside its own row, can keep a job from starting."""

    now: float
    paused: bool
    ahead: int  # Ready jobs that come first in its queue.
    in_quarantine: frozenset[str]  # Workers that are running one job alone.
    gate_rule: Rule | None  # That of the first held job, which is the one in force.


class GateUse(Struct):
    """Who has the places at one gate."""

    running: list[int]
    ready: list[int]
    opens_at: float | None


class Relative(Struct, gc=False):
    """The little that is read of each job in a workflow, which may have very many."""

    id: int
    task: str
    state: State
    parents: tuple[int, ...]
    regardless: bool = False
    cancelled_by_parent: bool = False


class Effect(Struct):
    """What a retry, a cancel or a purge of some jobs would do now. Each list ascends."""

    changed: list[int]
    # Jobs that a cancel would take with it, or that a retry could bring back with it.
    dependants: list[int] = []
    # For a retry: dead or cancelled ancestors, which would have their dependants cancelled again.
    parents: list[int] = []
    lost_parents: list[int] = []  # The same, but they have been deleted.
    key_holders: dict[int, int] = {}  # For each job that cannot be retried, who has its key.
    children: list[int] = []  # For a retry: the gathered jobs that are always revived with these.
