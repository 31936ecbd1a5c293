"""What is stored, or passes between versions. The names and order of these fields never change.

`NewJob` is here because a schedule's row holds one. tests/compatibility/ pins them all.
"""

from datetime import datetime
from enum import IntFlag

import msgspec
from msgspec import Struct

UNPINNED = 0


class Wakeup(IntFlag):
    """Why a worker is woken. Any wakeup may be lost: polling finds the same things, later."""

    WORK = 1
    UNCOMMITTED = 2  # Work inside a caller's transaction, which still holds the write lock.
    CONTROL = 4  # A cancellation, or a worker that came or went.
    SCHEDULES = 8
    STREAM = 16  # More work will follow for a while, with no wakeups.
    INBOX = 32  # Sent by the trigger on Postgres's liteq_inbox.


NO_WAKEUP = Wakeup(0)


EVERY_WAKEUP = Wakeup(sum(Wakeup))


class Rule(Struct, frozen=True, omit_defaults=True):
    """A limit's numbers. They travel with the job, so that any worker can enforce them."""

    running: int | None = None
    starts: int | None = None
    window: float = 0.0
    computed: bool = False  # From this job's arguments, so they are not those of the next job.
    fair: int = 0  # Not a limit: the gate keeps at least this many of its jobs ready.
    also: "tuple[Rule, ...]" = ()  # The rules of the job's other gates, in order.

    @property
    def parts(self) -> "tuple[Rule, ...]":
        """One rule for each of the job's gates."""
        return (msgspec.structs.replace(self, also=()), *self.also) if self.also else (self,)

    @property
    def has_rate(self) -> bool:
        return bool(self.starts) or any(rule.starts for rule in self.also)


class Extras(Struct, frozen=True, omit_defaults=True):
    """What few jobs have and no index needs, stored together as JSON."""

    retries: int | None = None
    timeout: float | None = None
    keep: float | None = None
    metadata: str | None = None
    parents: tuple[int, ...] = ()
    regardless: bool = False  # Also set when a job gathers, since its children may end badly.
    rule: Rule | None = None
    schedule: str | None = None
    tags: tuple[str, ...] = ()  # On their way to liteq_tags, which is where they are read.
    duplicate_of: int | None = None  # It does not run, but takes the result of that job.
    joins_waiting: bool = False  # Its unique key is shared only until a job with it has started.
    debounce: tuple[float, float] | None = None  # The delay after each enqueue, and its cap.
    follows: int | None = None  # The started job with its unique key, which must end first.
    batch_size: int | None = None  # The most items that may share its call, since one failed.
    gathered_by: int | None = None  # The job whose `gather` enqueued it.
    revived: bool = False  # Run it again once it stops: its tree was retried during its cancel.

    def encode(self) -> str | None:
        return None if self == NO_EXTRAS else msgspec.json.encode(self).decode()


NO_EXTRAS = Extras()


class NewJob(Struct, gc=False):
    task: str
    queue: str
    priority: int
    payload: str
    pin: int = UNPINNED
    extras: Extras | None = None
    simple: bool = True  # Ready at once, with no gate, key, parent, tag or expiry.
    delay: float = 0.0
    run_at: float | None = None
    expires_in: float | None = None
    expires_at: float | None = None
    gate: str | None = None  # Jobs under one limit and key share a gate.
    unique_key: str | None = None


class Failure(Struct, frozen=True):
    """Why an attempt did not succeed."""

    type: str
    message: str
    traceback: str = ""
    attempt: int = 0
    at: datetime | None = None
    worker: str | None = None

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


class Profile(Struct):
    """What a worker says of itself when it registers."""

    host: str
    pid: int
    concurrency: int
    queues: list[str] | None
    tasks: list[str]
    isolated_slots: list[int]


class Declaration(Profile):
    """A profile, and what tells one worker's code from another's. Some releases omit the rest."""

    limits: dict[str, str] | None = None  # A digest for each name of each limited task.
    renamed: dict[str, str] = {}  # The present name for each alias.
    unique: list[str] = []  # The tasks whose jobs it gives a unique key, before it runs them.
    batches: dict[str, tuple[int, float]] = {}  # Each batched task's `size` and `max_wait`.
    need_version_2: list[str] = []  # Tasks that workers of schema version 1 would run wrongly.


def read_extras(stored: bytes | str | None) -> Extras:
    """Damage reads as no extras here. The worker that claims the job reports it."""
    try:
        return NO_EXTRAS if stored is None else msgspec.json.decode(stored, type=Extras)
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError):
        return NO_EXTRAS


def read_failures(stored: bytes | str | None) -> list[Failure]:
    try:
        return [] if stored is None else msgspec.json.decode(stored, type=list[Failure])
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError):
        return []
