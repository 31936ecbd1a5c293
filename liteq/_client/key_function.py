"""Calling a function of a task's arguments, and telling whether two processes have the same one."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter, Signature, getclosurevars, unwrap
from types import CodeType, FunctionType
from typing import Any

from liteq._codec.hints import signature_of
from liteq._errors import ArgumentError

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_CONSTANTS = (str, bytes, int, float, bool, type(None))


class KeyCaller:
    """Calls a key function with a task's arguments, whether those came by position or by name."""

    def __init__(self, name: str, fn: object, key: Callable[..., object]) -> None:
        self.name, self._key = name, key
        self._task, self._wanted = signature_of(fn), signature_of(key)
        self._key_order, self._task_order = _positional(self._wanted), _positional(self._task)
        kinds = {p.kind for p in self._wanted.parameters.values()}
        self._takes_rest = Parameter.VAR_POSITIONAL in kinds
        self._takes_any_name = Parameter.VAR_KEYWORD in kinds

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
        try:
            args, kwargs = self._respell(args, kwargs)
            return self._key(*args, **kwargs)
        except Exception as error:
            raise ArgumentError(
                f"{self.name} raised {type(error).__name__}: "
                f"{str(error).removesuffix('.')}. {self._advice(args, kwargs)}"
            ) from error

    def _respell(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        if not kwargs and len(args) == len(self._task_order) == len(self._task.parameters):
            named = dict(zip(self._task_order, args, strict=True))  # Far quicker than `bind`.
        else:
            call = self._task.bind(*args, **kwargs)
            call.apply_defaults()
            args, kwargs = call.args, call.kwargs
            named = {**call.arguments, **kwargs}
        in_order = all(
            name not in named or self._task_order[at : at + 1] == [name]
            for at, name in enumerate(self._key_order)
        )
        if in_order and (self._takes_rest or len(self._key_order) == len(args)):
            return args, self._taken(kwargs)
        return (), self._taken(named)

    def _taken(self, named: Mapping[str, Any]) -> Mapping[str, Any]:
        if self._takes_any_name:
            return named
        return {name: value for name, value in named.items() if name in self._wanted.parameters}

    def _advice(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        try:
            self._wanted.bind(*args, **kwargs)
        except TypeError:
            return "It must take all the task's arguments, or some by name."
        return "Check this job's arguments, or have the function return a value for them."


def _positional(signature: Signature) -> list[str]:
    return [p.name for p in signature.parameters.values() if p.kind in _POSITIONAL]


def checksum(key: Callable[..., object]) -> str | None:
    """A digest of the function's code, and of the constants and functions that it names.

    None for a callable that is not a plain function.
    """
    if type(key := unwrap(key)) is not FunctionType:
        return None
    text = repr(_stable_form(key, key.__module__, set()))
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def code_of(key: object) -> object:
    """Its code alone, with nothing that differs from one process to the next."""
    code = getattr(key, "__code__", None)
    return type(key).__name__, code and _stable_form((code, code.co_varnames), "", set())


def _stable_form(value: Any, module: str, seen: set[object]) -> object:
    """As much of a value as reads the same in every process."""
    kind = type(value)  # `isinstance` would make a lazy object load itself.
    if kind is CodeType:
        return value.co_code, value.co_names, _stable_form(value.co_consts, module, seen)
    if kind is tuple:
        return [_stable_form(part, module, seen) for part in value]
    if kind is frozenset:
        return sorted(repr(_stable_form(part, module, seen)) for part in value)
    if kind is FunctionType and value.__module__ == module and value not in seen:
        seen.add(value)
        named = dict(value.__kwdefaults__ or {})
        with suppress(ValueError):  # A variable that it closes over has no value yet.
            found = getclosurevars(value)
            named |= {**found.globals, **found.nonlocals}
        parts = value.__code__, value.__code__.co_varnames, value.__defaults__
        return _stable_form((*parts, *(named[name] for name in sorted(named))), module, seen)
    return value if kind in _CONSTANTS else None
