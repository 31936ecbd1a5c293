"""A signal's value. Its sender has no annotation, so the classes in the value serve as one."""

from inspect import Signature as Declared
from types import GenericAlias
from typing import Any

from liteq._codec.convert import convert_plain
from liteq._codec.fit import fits
from liteq._codec.hints import Hint
from liteq._codec.refusal import Refusal
from liteq._codec.signature import ValueCodec
from liteq._errors import ArgumentError

_CONTAINERS = (list, tuple, set, frozenset)


def encode_signal(name: str, value: object, max_bytes: int) -> str | None:
    annotation = GenericAlias(tuple, tuple(_classes_in(value)))
    return _returning(name, annotation).encode_result(value, max_bytes)


def decode_signal(name: str, body: bytes | str | None, wanted: Any) -> Any:
    try:
        value = convert_plain(_returning(name, wanted).decode_result(body), Hint(wanted))
    except Refusal as refusal:
        raise ArgumentError(f"Signal {name!r}: {refusal.sentence('its value')}") from None
    except ArgumentError as error:
        raise ArgumentError(
            f"Signal {name!r} holds an object that type={_spelt(wanted)} does not name, or of "
            "another version of its class. Give `receive` the class that was sent, as type=."
        ) from error
    if not fits(value, wanted):
        raise ArgumentError(
            f"Signal {name!r} has the value {value!r:.80}, and type= is {_spelt(wanted)}. "
            "Send a value of that type."
        )
    return value


def _spelt(wanted: Any) -> str:
    return wanted.__name__ if isinstance(wanted, type) else repr(wanted).replace("typing.", "")


def _returning(name: str, annotation: Any) -> ValueCodec:
    def signal() -> None: ...

    vars(signal)["__signature__"] = Declared(return_annotation=annotation)
    return ValueCodec(f"Signal {name!r}: its value", signal)


def _classes_in(value: object) -> set[type]:
    classes, seen, pending = set(), set(), [value]
    while pending:
        classes.add(type(item := pending.pop()))
        if isinstance(item, (dict, *_CONTAINERS)) and id(item) not in seen:
            seen.add(id(item))
            pending += [*item, *item.values()] if isinstance(item, dict) else item
    return classes
