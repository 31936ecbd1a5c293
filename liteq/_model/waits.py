"""What a job waits for: a time, a signal or its children."""

from typing import Literal, NamedTuple

from msgspec import Struct

# A job that waits for a "result" keeps its slot, and the wait is no part of its history.
Kind = Literal["sleep", "receive", "gather", "result"]

MOST_STEPS = 10_000  # With its waits, for a job that has any. Each resumption replays them all.
MOST_SIGNALS = 10_000
MOST_CHILDREN = 100_000  # Of one gather, which is one transaction.

ROLLED_BACK = (
    "The job called {0.kind}({0.name!r}) inside a transaction, which the wait then rolled back. "
    "Move the wait outside that block."
).format


class WaitKey(NamedTuple):
    kind: Kind
    name: str
    number: int = 0  # How many of that kind and name come before it in the job.


class WaitRow(Struct, gc=False):
    kind: Kind
    name: str
    number: int
    began_at: float
    reached_at: float  # When a run of the job last came to it and found it open.
    until: float | None
    ended_at: float | None
    timed_out: bool
    result: bytes | str | None  # A signal's value, or the errors of a gather's children.

    @property
    def key(self) -> WaitKey:
        return WaitKey(self.kind, self.name, self.number)


class Deadline(NamedTuple):
    """A time, or a delay from the store's present. With neither, there is no deadline."""

    at: float | None = None
    delay: float | None = None

    def fixed(self, now: float) -> float | None:
        return self.at if self.delay is None else now + self.delay


class SignalRow(Struct, gc=False):
    name: str
    sent_at: float
    body: bytes | str | None
