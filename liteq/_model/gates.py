"""The names of gates, and what a worker reads and changes to bring jobs under its own limits.

A gate's name is a scope, a tab and a key. A `fair=` gate's scope begins with a tab too. A job that
must pass several gates stands in a line whose name is theirs, with line breaks between them.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from liteq._model.stored import Rule

Gating = tuple[str | None, Rule | None]  # What a job's row holds of its gates.


def joined(gates: Sequence[tuple[str, Rule]]) -> tuple[str, Rule]:
    if len(gates) == 1:
        return gates[0]
    names, (first, *others) = zip(*gates, strict=True)
    return "\n".join(names), replace(first, also=tuple(others))


def parted(line: str, rule: Rule | None) -> list[tuple[str, Rule]]:
    """Each gate with its rule. One whose rule is lost lets one job through at a time."""
    names = line.split("\n")
    rules = (*(rule.parts if rule else ()), *[Rule(running=1)] * len(names))
    return list(zip(names, rules, strict=False))


def scope_and_key(gate: str) -> tuple[str, str]:
    end = gate.find("\t", 1) + 1 or len(gate)
    return gate[:end], gate[end:]


def is_fair(gate: str) -> bool:
    return gate.startswith("\t")


class GatedJob(Struct):
    """As much of a job as decides which gate it belongs at."""

    id: int
    stage: str
    task: str
    gate: str | None
    extras: bytes | str | None
    payload: bytes | str | None  # None if it is long.
    queue: str
    priority: int


class GateRow(Struct):
    name: str
    nudged: bool
    placed: int  # Its ready and running jobs.
    counts_for: float  # How much longer its latest start counts against a rate.
    first_job: GatedJob | None  # The next to start, or else the last that succeeded.


class StartsChange(Struct):
    """Makes the starts recorded at `source` count against `target`'s rate, for `window` seconds.

    The two are one gate if only the window has changed.
    """

    source: str
    target: str
    old_window: float
    window: float
    first: bool = False  # The gate's jobs are only now getting the new window.


class Regating(Struct):
    """The changes that one pass makes to bring stored jobs under the present limits."""

    moves: dict[int, Gating] = {}  # Each job's new gate and rule.
    starts: list[StartsChange] = []
    stalled: list[str] = []  # Gates that hold jobs although they have room.
