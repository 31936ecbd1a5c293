"""Plain values in places where the annotation admits only a model or an enum.

A worker converts them, for the sake of producers that cannot import the class. A producer that
can must therefore refuse them. Both use this one walk, so they agree on which values these are.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args, get_origin

from liteq._codec.hints import Hint, field_hints, is_modelled, is_typed_dict, options
from liteq._codec.objects import from_plain, unknown_keys
from liteq._codec.refusal import Refusal, describe, subscript


def convert_plain(value: Any, hint: Hint) -> Any:
    if hint.converts:
        value = _Walk(hint, _convert).visit(value, hint.annotation)
    if hint.revealed is hint or not hint.revealed.converts:
        return value
    try:
        return _Walk(hint.revealed, _convert).visit(value, hint.annotation)
    except Refusal:
        # No producer has checked it, since a plain value makes none of them import the class.
        hint.warn_once("does not fit its annotation, and is passed as it is. Send one that fits.")
        return value


def refuse_plain(value: Any, hint: Hint) -> None:
    _Walk(hint, _refuse).visit(value, hint.annotation)


def _convert(value: Any, classes: list[type]) -> Any:
    problems = []
    for cls in sorted(classes, key=lambda cls: len(unknown_keys(cls, value))):
        try:
            return from_plain(cls, value)
        except Exception as error:
            problems.append(f"{cls.__name__} ({describe(error)})")
    raise Refusal(f"cannot be read as {' or as '.join(problems)}. Send a value that fits.")


def _refuse(value: Any, classes: list[type]) -> Any:
    wanted = " or ".join(cls.__name__ for cls in classes)
    raise Refusal(
        f"is of type {type(value).__name__}, but is annotated as {wanted}, so it would not "
        f"arrive as sent. Pass an instance of {wanted}, or widen the annotation."
    )


class _Walk:
    """Visits a value beside its annotation, and calls `on_plain` where it needs converting."""

    def __init__(self, hint: Hint, on_plain: Callable[[Any, list[type]], Any]) -> None:
        self._hint = hint
        self._on_plain = on_plain

    def visit(self, value: Any, annotation: Any) -> Any:
        """Gives `value` itself where nothing in it needs converting."""
        if value is None or annotation is Any or type(value) in self._hint.names:
            return value
        classes, readings, failure = [], [], None
        for option in options(annotation, [], reveal=self._hint.reveals):
            if is_modelled(cls := get_origin(option) or option):
                classes.append(cls)
            elif _admits(option, value):
                try:
                    readings.append(self._visit_items(value, option))
                except Refusal as refusal:
                    failure = failure or refusal
        if readings:
            return value if any(reading is value for reading in readings) else readings[0]
        if failure:
            raise failure
        return self._on_plain(value, classes) if classes else value

    def _visit_items(self, value: Any, option: Any) -> Any:
        cls, origin, args = type(value), get_origin(option), get_args(option)
        if cls is dict and is_typed_dict(option):
            hints = field_hints(option)
            items = [self._at(value, key, value[key], hints.get(key, Any)) for key in value]
            return value if _same(items, value.values()) else dict(zip(value, items, strict=True))
        if (
            cls is dict
            and len(args) == 2
            and isinstance(origin, type)
            and issubclass(origin, Mapping)
        ):
            keys = [self._at(value, key, key, args[0]) for key in value]
            items = [self._at(value, key, item, args[1]) for key, item in value.items()]
            unchanged = _same(keys, value) and _same(items, value.values())
            return value if unchanged else dict(zip(keys, items, strict=True))
        if cls not in (list, tuple, set, frozenset) or not args:
            return value
        if origin is not tuple or args[-1] is ...:
            args = (args[0],) * len(value)
        if len(args) != len(value):
            return value
        items = [self._at(value, index, item, args[index]) for index, item in enumerate(value)]
        if _same(items, value):
            return value
        return origin(items) if origin in (tuple, set, frozenset) else cls(items)

    def _at(self, holder: Any, key: Any, item: Any, annotation: Any) -> Any:
        try:
            return self.visit(item, annotation)
        except Refusal as refusal:
            refusal.inside(holder, subscript(key))
            raise


def _admits(option: Any, value: Any) -> bool:
    cls = get_origin(option) or option
    if cls is Literal:
        return value in get_args(option)
    if is_typed_dict(cls):
        return isinstance(value, dict)
    if cls in (tuple, set, frozenset) and type(value) is list:  # JSON has no other sequence.
        return True
    if cls is float and isinstance(value, int):
        return True
    try:
        return isinstance(value, cls)
    except TypeError:  # Any, a protocol, or something else that cannot be ruled out.
        return True


def _same(new: list[Any], old: Any) -> bool:
    return all(a is b for a, b in zip(new, old, strict=True))
