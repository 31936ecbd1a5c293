"""Which of a task's jobs count as the same, and what enqueueing such a job again does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from liteq._client.key_function import KeyCaller
from liteq._client.limit import KeyFunction, key_text
from liteq._errors import ArgumentError, ConfigError

_DEBOUNCES_AT_MOST = 10  # The default `max_wait`, in multiples of `debounce`.


@dataclass(eq=False)
class Uniqueness:
    """A task's checked `unique=`, `unique_key=` and `debounce=` options."""

    task: str
    fn: object
    key: KeyFunction | None  # Without one, jobs with equal arguments are the same.
    joins_waiting: bool
    debounce: tuple[float, float] | None

    @cached_property
    def _caller(self) -> KeyCaller | None:
        name = f"The unique_key= function for {self.task}"
        return self.key and KeyCaller(name, self.fn, self.key)

    def key_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
        if self._caller is None:
            return None
        if (key := self._caller.call(args, kwargs)) is None:
            raise ArgumentError(
                f"{self._caller.name} returned None, which would make all such jobs one. "
                "Have it return the key."
            )
        return key_text(key, f"The unique key for {self.task}")


def uniqueness(task: str, fn: object, given: dict[str, Any]) -> Uniqueness | None:
    """Remove the options for uniqueness from `given`, and check that they agree."""
    unique, key = given.pop("unique", None), given.pop("unique_key", None)
    debounce, max_wait = given.pop("debounce", None), given.pop("max_wait", None)
    if max_wait is not None and debounce is None:
        raise ConfigError(f"{task} has max_wait= and no debounce=. Give both, or neither.")
    if unique is False and key:
        raise ConfigError(f"{task} has unique_key= and unique=False. Leave one of them out.")
    if debounce is None:
        wanted = unique or key
        return Uniqueness(task, fn, key, unique == "waiting", None) if wanted else None
    if unique not in (None, "waiting"):
        raise ConfigError(f'{task} has debounce=, which means unique="waiting". Leave unique= out.')
    if max_wait is not None and max_wait < debounce:
        raise ConfigError(f"{task} has a max_wait= below its debounce=. Give it at least as much.")
    return Uniqueness(task, fn, key, True, (debounce, max_wait or debounce * _DEBOUNCES_AT_MOST))
