"""Matching the arguments of a call to a function's parameters."""

from collections.abc import Iterable
from functools import cached_property
from inspect import Parameter
from typing import Any, NamedTuple

from liteq._codec.hints import Hint, signature_of
from liteq._codec.pack import has_surrogate
from liteq._errors import did_you_mean

NO_HINT = Hint()

_JOB_OPTIONS = {
    *("after", "connection", "delay", "expires", "metadata", "priority"),
    *("queue", "regardless", "retries", "run_at", "tags", "timeout", "unique_key"),
}
_WRAPPER_ADVICE = (
    " If a decorator supplies an argument, spell out its wrapper's parameters in place of"
    " (*args, **kwargs), or set the wrapper's __signature__."
)


class Slot(NamedTuple):
    """Where one argument lands."""

    label: str
    # The same whether the argument came by position or by keyword.
    key: str | int
    hint: Hint
    default: Any = Parameter.empty


class Parameters:
    """Owns a function's parameters, each with what its annotation allows."""

    def __init__(self, task: str, fn: Any) -> None:
        self._signature = signature = signature_of(fn)
        self._advice = _WRAPPER_ADVICE if hasattr(fn, "__wrapped__") else ""
        self._positional: list[Slot] = []
        self._named: dict[str, Slot] = {}
        self._rest_name = "args"
        self._rest = self._extra = NO_HINT
        self._hints: list[Hint] = []
        self.result = Hint(signature.return_annotation, f"Task {task!r}: the result")
        for index, (name, parameter) in enumerate(signature.parameters.items()):
            kind = parameter.kind
            hint = Hint(parameter.annotation, f"Task {task!r}: argument {name}")
            self._hints.append(hint)
            if kind is Parameter.VAR_POSITIONAL:
                self._rest_name, self._rest = name, hint
            elif kind is Parameter.VAR_KEYWORD:
                self._extra = hint
            elif kind is Parameter.POSITIONAL_ONLY:
                self._positional.append(Slot(name, index, hint, parameter.default))
            else:
                self._named[name] = Slot(name, name, hint, parameter.default)
                if kind is not Parameter.KEYWORD_ONLY:
                    self._positional.append(self._named[name])

    @cached_property
    def converts(self) -> bool:
        """Whether a worker may have to turn a plain value into a model or an enum."""
        return any(hint.revealed.converts for hint in self._hints)

    def slots(self, count: int, keywords: Iterable[str]) -> list[Slot]:
        """One for each argument, positional ones first, whether or not the call fits."""
        slots = self._positional[:count]
        for index in range(len(slots), count):
            label = f"{self._rest_name}[{index - len(self._positional)}]"
            slots.append(Slot(label, index, self._rest))
        for name in keywords:
            label = name if name.isidentifier() else f"{name!r:.80}"
            slots.append(self._named.get(name) or Slot(label, str.__str__(name), self._extra))
        return slots

    def misfit(self, count: int, keywords: Iterable[str]) -> str | None:
        """Why the function cannot be called like this, if it cannot."""
        parameters = self._signature.parameters
        takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
        for name in keywords:
            if not isinstance(name, str) or has_surrogate(name):
                return f"{name!r:.80} cannot be a keyword. Use a string of valid Unicode."
            if not takes_any and name not in parameters:
                choices = did_you_mean(name, self._named)
                if name in _JOB_OPTIONS:
                    choices += f" For the job's option, write .using({name}=…).enqueue(…)."
                return f"it has no parameter {name!r:.80}. {choices}{self._advice}"
        try:
            self._signature.bind(*range(count), **dict.fromkeys(keywords))
        except TypeError as error:
            bare = [p.replace(annotation=Parameter.empty) for p in parameters.values()]
            wanted = self._signature.replace(parameters=bare, return_annotation=Parameter.empty)
            return f"{error}. Pass arguments that fit {wanted!s:.300}.{self._advice}"
        return None
