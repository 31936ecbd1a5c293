"""What is measured, on whom, and against which target."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Database = Literal["sqlite", "postgres"]
Sample = dict[str, float]
DATABASES: dict[Database, str] = {"sqlite": "SQLite", "postgres": "Postgres"}


@dataclass(frozen=True)
class Scale:
    jobs: int
    churn: int
    backlog: int
    shrink: int  # Divides the sizes that rows name.
    schedules: int
    wakeups: int
    seconds: float
    idle_seconds: float


# The idle window spans one of liteq's heartbeats.
FULL = Scale(
    jobs=30_000,
    churn=50_000,
    backlog=1_000_000,
    shrink=1,
    schedules=10_000,
    wakeups=60,
    seconds=1,
    idle_seconds=10,
)
QUICK = Scale(
    jobs=150,
    churn=200,
    backlog=300,
    shrink=50,
    schedules=20,
    wakeups=2,
    seconds=0.03,
    idle_seconds=0.1,
)


@dataclass(frozen=True)
class Entrant:
    """A module of `benchmarks.contenders`, with options for its class."""

    module: str
    database: Database
    label: str
    options: dict[str, Any] = field(default_factory=dict)

    def using(self, label: str | None = None, **options: Any) -> "Entrant":
        return replace(self, label=label or self.label, options=self.options | options)


@dataclass(frozen=True)
class Trial:
    """`procedure(bench, entrant, **arguments)` gives one sample. Equal trials share samples."""

    procedure: Callable[..., Sample]
    entrant: Entrant
    arguments: dict[str, Any] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.procedure, self.entrant.label))


@dataclass(frozen=True)
class Figure:
    """One entry of a sample."""

    key: str
    unit: str
    more_is_better: bool = False


RATE = Figure("rate", "/s", more_is_better=True)
COST = Figure("cost", " µs")
MEMORY = Figure("memory", " MB")


@dataclass(frozen=True)
class Measure:
    """A row of the report. `target` bounds the ratio to `baseline`, or without one the figure."""

    name: str
    title: str
    figure: Figure
    subject: Trial
    baseline: Trial | None = None
    target: float | None = None
    others: tuple[Trial, ...] = ()

    @property
    def trials(self) -> list[Trial]:
        return [trial for trial in (self.subject, self.baseline, *self.others) if trial]


@dataclass(frozen=True)
class Group:
    """A table of the report. Its `method` may name a field of `Scale` in braces."""

    name: str
    title: str
    method: str
    measures: list[Measure]
    by_default: bool = True
    together: bool = False  # Its trials only wait, so they can run at once.
    measures_memory: bool = False  # So its processes must start with nothing imported.


class NotMeasured(Exception):
    """A contender cannot run on this machine, for the reason given."""


class TrialFailed(Exception):
    pass


def verify(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise TrialFailed(f"Expected {expected:,} {what}, but found {found:,}.")
