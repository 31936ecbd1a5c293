"""Whether a value is of an annotated type. Whatever cannot be ruled out is taken to be."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, get_args, get_origin, get_type_hints

from liteq._codec.hints import field_hints, is_typed_dict, options

_COLLECTIONS = (list, tuple, set, frozenset)


def fits(value: object, annotation: Any) -> bool:
    return any(_fits_option(value, option) for option in options(annotation, [], reveal=True))


def _fits_option(value: Any, option: Any) -> bool:
    cls, args = get_origin(option) or option, get_args(option)
    if cls is None:
        return value is None
    if cls is Literal:
        return any(type(value) is type(arg) and value == arg for arg in args)
    if is_typed_dict(cls):
        return isinstance(value, dict) and _fields_fit(value, cls)
    if cls in _COLLECTIONS and type(value) is list:  # JSON has no other sequence.
        return _items_fit(value, cls, args)
    try:
        if not isinstance(value, (int, float) if cls is float else cls):
            return False
    except TypeError:  # Any, or a protocol.
        return True
    return _items_fit(value, cls, args)


def _items_fit(value: Any, cls: Any, args: tuple[Any, ...]) -> bool:
    if type(value) is dict and len(args) == 2 and issubclass(cls, Mapping):
        return all(fits(key, args[0]) and fits(item, args[1]) for key, item in value.items())
    if type(value) not in _COLLECTIONS or not args:
        return True
    if cls is tuple and args[-1] is not ...:
        return len(value) == len(args) and all(map(fits, value, args))
    return all(fits(item, args[0]) for item in value)


def _fields_fit(value: dict[Any, Any], cls: Any) -> bool:
    hints, missing = field_hints(cls), cls.__required_keys__ - value.keys()
    if missing and _are_required(missing, cls):
        return False
    return all(fits(item, hints.get(key, Any)) for key, item in value.items())


def _are_required(keys: frozenset[str], cls: Any) -> bool:
    """`__required_keys__` does not see a NotRequired in an annotation that is a string."""
    try:
        written = get_type_hints(cls, include_extras=True)
    except NameError:
        return False
    return any(get_origin(written[key]) is not NotRequired for key in keys)
