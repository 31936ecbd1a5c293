"""The gates that a task's jobs pass: one for each of its limits, and one for `fair=`."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from liteq._client.key_function import KeyCaller, checksum, code_of
from liteq._client.limit import KeyFunction, Limit, key_text, rule_of
from liteq._codec.hints import signature_of
from liteq._errors import ArgumentError, ConfigError
from liteq._model.gates import Gating, is_fair, joined, parted, scope_and_key
from liteq._model.stored import Rule

_LONGEST_LINE = 1800  # Bytes. Postgres indexes a line's name together with one of its gates.

Call = tuple[Sequence[Any], Mapping[str, Any]]


@dataclass(eq=False)
class TaskGate:
    """One limit of a task, or its `fair=`. It works out each call's gate name and rule."""

    task: str
    fn: object
    scope: str  # What all its names start with.
    rule: Rule
    key: KeyFunction | None
    limit: Limit | None = None
    suffix: str = ""  # It tells the unnamed limits of one task apart.

    @cached_property
    def reads_arguments(self) -> bool:
        """A key function with no parameters reads its producer's state, which a worker lacks."""
        return self.key is not None and bool(signature_of(self.key).parameters)

    @cached_property
    def _key_caller(self) -> KeyCaller | None:
        whose = "The limit's key" if self.limit else "The fair="
        return self.key and KeyCaller(f"{whose} function for {self.task}", self.fn, self.key)

    @cached_property
    def _number_callers(self) -> dict[str, KeyCaller]:
        return {
            name: KeyCaller(f"The limit's {name}= function for {self.task}", self.fn, function)
            for name, function in (self.limit._computed if self.limit else {}).items()
        }

    def of(self, call: Call, queue: str, priority: int) -> tuple[str, Rule]:
        key = ""
        if caller := self._key_caller:
            whose = "The limit's key" if self.limit else "The fair= key"
            key = key_text(caller.call(*call), f"{whose} for {self.task}")
        if self.limit is None:
            # A key's job that is ready in one queue or priority must not hold back its others.
            return f"{self.scope}{queue}\t{priority}\t{key}", self.rule
        if not self.rule.computed:
            return self.scope + key, self.rule
        numbers = {name: caller.call(*call) for name, caller in self._number_callers.items()}
        try:
            return self.scope + key, rule_of(self.limit._fixed | numbers, computed=True)
        except ConfigError as error:
            raise ArgumentError(
                f"A function of the limit for {self.task} returned what cannot be used: {error}"
            ) from None


class TaskGates:
    """Owns all the gates of one task. `turn` is how many jobs of a `fair=` key take one slot."""

    def __init__(
        self, task: str, fn: object, limits: Sequence[Limit], fair: KeyFunction | None, turn: int
    ) -> None:
        self._task = task
        self.each: list[TaskGate] = []
        unnamed = 0
        for limit in limits:
            unnamed += limit._name is None
            suffix = "" if limit._name or unnamed == 1 else f" #{unnamed}"
            scope = f"{limit._name or task}{suffix}\t"
            if any(other.scope == scope for other in self.each):
                raise ConfigError(
                    f"Two limits of {task} have the name {scope[:-1]!r}. Give each its own."
                )
            self.each.append(TaskGate(task, fn, scope, limit._rule, limit._key, limit, suffix))
        if fair:
            self.each.append(TaskGate(task, fn, f"\t{task}\t", Rule(fair=turn), fair))
        # The rule of every job of the task, unless a function computes some of its numbers.
        self.rule = joined([(gate.scope, gate.rule) for gate in self.each])[1]

    def of(self, call: Call, queue: str, priority: int) -> tuple[str, Rule]:
        """What a job with these arguments stores. It calls the application's functions."""
        line, rule = joined([gate.of(call, queue, priority) for gate in self.each])
        if len(self.each) > 1 and len(line.encode()) > _LONGEST_LINE:
            raise ArgumentError(
                f"The names and keys of the limits for {self._task} are over {_LONGEST_LINE} bytes "
                "in all. Use shorter keys, or fewer limits."
            )
        return line, rule

    def carried_over(self, stored: Gating) -> tuple[Gating | None, bool]:
        """These gates, with a stored job's own keys and numbers, or None if it lacks one.

        The flag is True if calling the application's functions is sure to give the same gates.
        """
        if self._is_ours(*stored):
            return stored, True
        theirs = parted(stored[0], stored[1]) if stored[0] else []
        by_scope = {scope_and_key(name)[0]: (name, rule) for name, rule in theirs}
        matches = [by_scope.pop(gate.scope, None) for gate in self.each]
        found, certain = [], True
        for gate, match in zip(self.each, matches, strict=True):
            if renamed := match is None and (gate.key or gate.rule.computed):
                alike = [s for s in by_scope if is_fair(s) == is_fair(gate.scope)]
                if not alike:
                    return None, False
                match = by_scope.pop(alike[0])
            name, rule = match or ("", gate.rule)
            key = scope_and_key(name)[1] if gate.key else ""
            certain &= not ((renamed or not key) and gate.reads_arguments)
            certain &= rule.computed or not gate.rule.computed
            found.append((gate.scope + key, rule if gate.rule.computed else gate.rule))
        return joined(found), certain

    def _is_ours(self, line: str | None, rule: Rule | None) -> bool:
        """A quick test that most jobs pass."""
        return bool(line and rule == self.rule and self._pattern.fullmatch(line))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("\n".join(re.escape(g.scope) + ".+" * bool(g.key) for g in self.each))

    @cached_property
    def reads_arguments(self) -> bool:
        return any(gate.reads_arguments for gate in self.each)

    @cached_property
    def follows_from_arguments(self) -> bool:
        """Some key or number is computed, and a worker can compute them all."""
        computed = self.reads_arguments or any(gate.rule.computed for gate in self.each)
        return computed and all(gate.reads_arguments for gate in self.each if gate.key)

    @cached_property
    def digest(self) -> str:
        """Equal for two workers whose code, as far as can be seen, has the same gates."""
        text = repr([(gate.scope, gate.rule, code_of(gate.key)) for gate in self.each])
        return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()

    @cached_property
    def key_checksum(self) -> str | None:
        """It changes with any key function. None if that cannot be told."""
        sums = [checksum(gate.key) for gate in self.each if gate.key]
        return None if None in sums else " ".join(map(str, sums))
