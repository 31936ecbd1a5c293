"""Reading type hints: what they mean, and which classes they let a stored value name."""

import contextlib
import functools
import inspect
import logging
import sys
import types
import typing
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from liteq._codec.hidden import Hidden, evaluate
from liteq._codec.objects import is_pydantic, is_record, is_scalar_subclass

log = logging.getLogger("liteq")

# From 3.14, reading an annotation evaluates it, and an undefined name would raise.
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _SIGNATURE_OPTIONS: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
    _ANNOTATION_OPTIONS: dict[str, Any] = {"format": Format.FORWARDREF}
else:
    _SIGNATURE_OPTIONS: dict[str, Any] = {}
    _ANNOTATION_OPTIONS: dict[str, Any] = {}

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_ANY_CALL = inspect.signature(lambda *args, **kwargs: None)


class Hint:
    """One annotation, with the application's classes that can be reached from it.

    The parts that are `Hidden` count as `Any`, except in `revealed`.
    """

    def __init__(self, annotation: Any = Any, where: str = "", *, reveal: bool = False) -> None:
        self.annotation = annotation
        self.reveals = reveal
        self._where = where
        self._hidden: list[Hidden] = []
        self._warned = False
        reached = _reachable(annotation, self._hidden, reveal=reveal)
        found = [cls for cls in reached if is_modelled(cls) or is_scalar_subclass(cls)]
        uses = Counter(cls.__name__ for cls in found)
        # The short name survives a move to another module, and running a file as a script.
        self.names = {c: c.__name__ if uses[c.__name__] == 1 else _full_name(c) for c in found}
        self.classes = {name: cls for cls, name in self.names.items()}
        self.classes |= {_full_name(cls): cls for cls in found}
        self.converts = any(map(is_modelled, found))

    @functools.cached_property
    def revealed(self) -> "Hint":
        """The same with its hidden parts evaluated, which may import their modules."""
        if self.reveals or not self._hidden:
            return self
        return Hint(self.annotation, self._where, reveal=True)

    @property
    def problem(self) -> str:
        """Why a part of the annotation cannot be evaluated at all, if that is so."""
        return next((part.problem for part in self.revealed._hidden if part.problem), "")

    def warn_once(self, text: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning("%s %s", self._where, text)

    def warn_if_lost(self, name: str) -> None:
        """For a subclass of str or int that goes as a plain value."""
        if self.problem:
            self.warn_once(
                f"holds a {name!r:.80}, which arrives as a plain value because its annotation "
                f"cannot be evaluated ({self.problem}). Import the class at the top of the module."
            )


def is_modelled(option: Any) -> bool:
    """Whether a plain value has to be converted in order to be one of these."""
    return isinstance(option, type) and (issubclass(option, Enum) or is_record(option))


def is_typed_dict(option: Any) -> bool:
    # typing.is_typeddict does not know the one in typing_extensions.
    return isinstance(option, type) and issubclass(option, dict) and hasattr(option, "__total__")


def safe_signature(fn: Any) -> inspect.Signature:
    """`inspect.signature`, which no annotation can make fail."""
    return inspect.signature(fn, **_SIGNATURE_OPTIONS)


def bare_signature(fn: Any) -> inspect.Signature:
    """What a caller of `fn` has to pass, with the annotations as they were written."""
    try:
        signature = safe_signature(fn)
    except (TypeError, ValueError):  # None, or a builtin that does not publish one.
        signature = _ANY_CALL
    with contextlib.suppress(TypeError, ValueError):
        # A decorator that supplies or adds arguments, and spells out the ones that it takes.
        outer = inspect.signature(fn, follow_wrapped=False, **_SIGNATURE_OPTIONS)
        spelt_out = all(p.kind not in _VARIADIC for p in outer.parameters.values())
        if spelt_out and len(outer.parameters) != len(signature.parameters):
            signature = outer
    return signature


def signature_of(fn: Any) -> inspect.Signature:
    """The signature of `fn` with every annotation evaluated, or `Hidden` where it cannot be."""
    signature, scope = bare_signature(fn), _scope(fn)
    return signature.replace(
        parameters=[
            p.replace(annotation=_evaluate(p.annotation, scope))
            for p in signature.parameters.values()
        ],
        return_annotation=_evaluate(signature.return_annotation, scope),
    )


def options(annotation: Any, met: list[Hidden], *, reveal: bool) -> Iterator[Any]:
    """The alternatives that an annotation offers. Its hidden parts are added to `met`."""
    for option in _options(annotation):
        if not isinstance(option, Hidden):
            yield option
        else:
            met.append(option)
            yield from options(option.revealed if reveal else Any, met, reveal=reveal)


def _options(annotation: Any) -> Iterator[Any]:
    """Removes aliases and qualifiers."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        for arg in args:
            yield from _options(arg)
    elif origin in (Annotated, typing.Final, typing.Required, typing.NotRequired):
        yield from _options(args[0])
    elif origin is Literal:
        yield from (type(arg) if isinstance(arg, Enum) else Literal[arg] for arg in args)
    elif isinstance(annotation, typing.NewType):
        yield from _options(annotation.__supertype__)
    elif isinstance(annotation, TypeVar):
        for arg in annotation.__constraints__ or [annotation.__bound__ or Any]:
            yield from _options(arg)
    elif type(annotation).__name__ == "TypeAliasType":
        yield from _options(_aliased(annotation))
    else:
        yield annotation


@functools.lru_cache(maxsize=512)
def field_hints(cls: Any) -> dict[str, Any]:
    if is_pydantic(cls):
        if not cls.__pydantic_complete__:
            cls.model_rebuild(raise_errors=False)
        return {name: field.annotation for name, field in cls.model_fields.items()}
    hints = {}
    for owner in reversed(cls.__mro__):
        nested = {name: item for name, item in vars(owner).items() if isinstance(item, type)}
        scope = _module_scope(owner) | nested | {owner.__name__: owner}
        for name, annotation in inspect.get_annotations(owner, **_ANNOTATION_OPTIONS).items():
            hints[name] = _evaluate(annotation, scope)
    return hints


def _reachable(annotation: Any, met: list[Hidden], *, reveal: bool) -> list[type]:
    # Keyed by id, since annotations need not be hashable. The values keep the ids in use.
    seen: dict[int, Any] = {}
    pending = [annotation]
    while pending:
        for option in options(pending.pop(), met, reveal=reveal):
            if id(option) in seen or get_origin(option) in (Literal, typing.ClassVar):
                continue
            seen[id(option)] = option
            if origin := get_origin(option):
                pending += [origin, *get_args(option)]
            elif is_typed_dict(option) or (isinstance(option, type) and is_record(option)):
                pending += field_hints(option).values()
                for base in getattr(option, "__orig_bases__", ()):
                    pending += get_args(base)
    return [option for option in seen.values() if isinstance(option, type)]


@functools.lru_cache(maxsize=512)
def _aliased(alias: Any) -> Any:
    try:
        return _evaluate(alias.__value__, _module_scope(alias))
    except NameError:
        return Hidden(alias.__name__, {})  # Its value has no text that could be evaluated again.


def _evaluate(annotation: Any, scope: dict[str, Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    try:
        return evaluate(annotation, scope)
    except Exception:  # An annotation is any expression, so it can fail in any way.
        return Hidden(annotation, scope)


def _scope(fn: Any) -> dict[str, Any]:
    """The names that the annotations of `fn` can use."""
    while isinstance(fn := inspect.unwrap(fn), functools.partial):
        fn = fn.func
    scope = dict(getattr(fn, "__globals__", None) or _module_scope(fn))
    if code := getattr(fn, "__code__", None):
        for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                scope[name] = cell.cell_contents
    return scope | {param.__name__: param for param in getattr(fn, "__type_params__", ())}


def _module_scope(thing: Any) -> dict[str, Any]:
    return dict(getattr(sys.modules.get(getattr(thing, "__module__", "")), "__dict__", {}))


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
