"""Limits on how many of a task's jobs run, or start."""

import hashlib
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from inspect import iscoroutinefunction
from uuid import UUID

from liteq._errors import ArgumentError, ConfigError
from liteq._model.stored import Rule
from liteq._util.checks import integer, label
from liteq._util.notation import parse_rate

KeyFunction = Callable[..., object]


class Limit:
    """A limit that holds across all workers.

    At most `running` jobs run at once, and at most `rate` (such as "100/min") start in any window.
    With `key`, a function of the task's arguments, each of its values has a limit of its own. It
    takes all the arguments in order, or just those that it needs, by their names. `running` and
    `rate` may be such functions too, which are called at each enqueue.
    A limit is for one task, unless several give theirs the same `name`.
    """

    def __init__(
        self,
        running: int | Callable[..., int] | None = None,
        rate: str | Callable[..., str] | None = None,
        key: KeyFunction | None = None,
        *,
        name: str | None = None,
    ) -> None:
        if running is None and rate is None:
            raise ConfigError('A Limit needs running=N, rate="N/min" or both.')
        numbers = {"running": running, "rate": rate}
        self._computed = {n: key_function(v, n) for n, v in numbers.items() if callable(v)}
        self._fixed = {n: v for n, v in numbers.items() if v is not None and not callable(v)}
        self._rule = rule_of(self._fixed, computed=bool(self._computed))
        self._key = None if key is None else key_function(key, "key")
        self._name = None if name is None else label(name, "name")

    def __repr__(self) -> str:
        numbers = ", ".join(f"{n}={v!r}" for n, v in (self._fixed | self._computed).items())
        return f"<Limit {numbers}>"


def rule_of(numbers: Mapping[str, object], *, computed: bool) -> Rule:
    starts, window = parse_rate(numbers["rate"]) if "rate" in numbers else (None, 0.0)
    running = integer(numbers["running"], "running", least=1) if "running" in numbers else None
    return Rule(running, starts, window, computed)


def key_function(value: object, name: str) -> KeyFunction:
    if not callable(value):
        raise ConfigError(
            f"{name}={value!r} is not a function. Write {name}=lambda account: account."
        )
    if iscoroutinefunction(value):
        raise ConfigError(f"{name}= is given an async function. Give it a plain one.")
    return value


def key_text(key: object, what: str) -> str:
    """A key as text that is the same in every process, and that fits an index."""
    text = _spell(key, what)
    if len(text) <= 120 and text.isprintable():
        return text
    return "sha256:" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _spell(key: object, what: str) -> str:
    if isinstance(key, tuple | list):
        return repr([_spell(part, what) for part in key])
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int):
        return str(int(key))
    # Another value's text may hold its address or depend on the hash seed.
    if key is None or isinstance(key, float | bytes | Enum | UUID | Decimal | date):
        return str(key)
    raise ArgumentError(
        f"{what} is a {type(key).__name__}, which may read differently in each process. "
        "Use a str, a number, a UUID, a date, an enum member or a tuple of those."
    )
