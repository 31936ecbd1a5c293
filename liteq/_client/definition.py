"""A task as the application declared it: its function, its name and its checked options."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liteq._client.retry import DEFAULT_BACKOFF, Backoff
from liteq._client.task_gates import TaskGates
from liteq._client.unique import Uniqueness
from liteq._codec import Signature
from liteq._codec.items import ItemFunction
from liteq._model.job import Batching
from liteq._model.stored import UNPINNED

DEFAULT_RETRIES = 10


@dataclass(frozen=True, slots=True, eq=False)
class Definition:
    """What all the jobs of one task share. `define` makes it."""

    name: str
    signature: Signature
    fn: Callable[..., Any] | None = None  # None for a task that is known only by name.
    aliases: tuple[str, ...] = ()
    queue: str = "default"
    priority: int = 0
    retries: int | None = None
    backoff: Backoff = DEFAULT_BACKOFF
    timeout: float | None = None
    keep: float | None = None
    pin: int = UNPINNED
    unique: Uniqueness | None = None
    gates: TaskGates | None = None
    batching: Batching | None = None  # With it, `signature` is that of one item.
    is_async: bool = False
    in_child_process: bool = False

    @property
    def of_a_job(self) -> Callable[..., Any] | None:
        """The function whose parameters a job's arguments fit."""
        return ItemFunction(self.fn) if self.fn and self.batching else self.fn

    @property
    def needs_version_2(self) -> bool:
        """Has it options that the workers of schema version 1 do not know?"""
        rule = self.gates.rule if self.gates else None
        new_gates = rule and (rule.also or rule.computed or rule.fair)
        return bool(new_gates or self.batching or (self.unique and self.unique.joins_waiting))


def is_redefinition(old: Definition, new: Definition) -> bool:
    """Is this the same `def` run again, as when a script also imports itself, or on a reload?"""
    first, second = (
        getattr(inspect.unwrap(d.fn), "__code__", None) if d.fn else None for d in (old, new)
    )
    if first is None or second is None or first is second:
        return False
    return Path(first.co_filename).resolve() == Path(second.co_filename).resolve() and (
        first.co_firstlineno == second.co_firstlineno
    )
