"""From stored JSON back to Python values. Nothing in a row is trusted."""

from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from liteq._codec.hints import Hint, is_modelled
from liteq._codec.objects import build, is_pydantic, is_record
from liteq._codec.refusal import Refusal, TooDeep, describe

# What parsing or unpacking raises for text that liteq did not write.
DAMAGE = (msgspec.MsgspecError, ValueError, TypeError, ArithmeticError, OSError, RecursionError)

parse_call = msgspec.json.Decoder(tuple[list[Any], dict[str, Any]]).decode
parse_value = msgspec.json.Decoder().decode


def may_have_tags(text: bytes | str) -> bool:
    return "~" in text if isinstance(text, str) else 0x7E in text


def _zoned(
    cls: type[datetime] | type[time], text: str, fold: int = 0, key: str | None = None
) -> datetime | time:
    value = cls.fromisoformat(text).replace(fold=fold)
    try:
        return value if key is None else value.replace(tzinfo=ZoneInfo(key))
    except ZoneInfoNotFoundError:
        raise Refusal(
            f"is in the time zone {key!r:.80}, which this host lacks. Install or update tzdata."
        ) from None


_LEAVES: dict[str, Callable[[Any], Any]] = {
    "~str": lambda body: b64decode(body, validate=True).decode(errors="surrogatepass"),
    "~int": lambda body: int(body, 16),
    "~float": float,
    "~bytes": lambda body: b64decode(body, validate=True),
    "~bytearray": lambda body: bytearray(b64decode(body, validate=True)),
    "~date": date.fromisoformat,
    "~uuid": UUID,
    "~decimal": Decimal,
}
_CLOCKS: dict[str, type[datetime] | type[time]] = {"~datetime": datetime, "~time": time}
_COLLECTIONS = {"~tuple": tuple, "~set": set, "~frozenset": frozenset}
PATHS: dict[str, type[PurePath]] = {
    "pathlib.Path": Path,
    "pathlib.PurePosixPath": PurePosixPath,
    "pathlib.PureWindowsPath": PureWindowsPath,
}


class Unpacker:
    """Raises `Refusal` for what another version could read, and one of `DAMAGE` for the rest."""

    def __init__(self, hint: Hint) -> None:
        self._hint = hint

    def unpack(self, node: Any, depth: int = 0) -> Any:
        cls = type(node)
        if cls is not list and cls is not dict:
            return node
        if depth > TooDeep.LIMIT + 1:  # A tagged value may sit in the deepest container.
            raise ValueError("it is nested too deeply")
        if cls is list:
            return [self.unpack(item, depth + 1) for item in node]
        if len(node) == 1:
            [(key, body)] = node.items()
            if key.startswith("~"):
                return self._tagged(key, body, depth + 1)
        return {key: self.unpack(item, depth + 1) for key, item in node.items()}

    def _tagged(self, tag: str, body: Any, depth: int) -> Any:
        match tag, body:
            case _, str() if tag in _LEAVES:
                return _LEAVES[tag](body)
            case _, list() if tag in _COLLECTIONS:
                return _COLLECTIONS[tag]([self.unpack(item, depth) for item in body])
            case "~dict", list() if all(type(pair) is list for pair in body):
                return {self.unpack(key, depth): self.unpack(item, depth) for key, item in body}
            case "~datetime" | "~time", str():
                return _zoned(_CLOCKS[tag], body)
            case "~datetime" | "~time", [str(), 0 | 1, str() | None]:
                return _zoned(_CLOCKS[tag], *body)
            case "~timedelta", [int(), int(), int()]:
                return timedelta(*body)
            case "~enum" | "~subclass" | "~pydantic", [str(name), state]:
                if type(state := self.unpack(state, depth)) in (str, int):
                    return self.instance(tag, name, state, [])
            case "~object", [str(name), {"text": text}] if name in PATHS:
                if type(text := self.unpack(text)) is str:
                    return PATHS[name](text)
            case "~object", [str(name), dict(fields)]:
                return self._tagged(tag, [name, fields, []], depth)
            case "~object", [str(name), dict(fields), list(unset)]:
                fields = {key: self.unpack(item, depth) for key, item in fields.items()}
                return self.instance(tag, name, fields, unset)
        raise ValueError(f"the tag {tag!r:.40} is unknown or malformed")

    def instance(self, tag: str, name: str, state: Any, unset: list[str]) -> Any:
        # The stored name only ever chooses among the classes that the annotation reaches.
        hint = self._hint
        cls: Any = hint.classes.get(name) or hint.revealed.classes.get(name)
        try:
            if tag == "~subclass" and cls is None:
                hint.warn_if_lost(name)
                return state
            if tag == "~subclass":
                hidden_enum = cls not in hint.names and issubclass(cls, Enum)
                return cls(state) if hidden_enum or not is_modelled(cls) else state
            if cls is not None and tag == "~object" and is_record(cls):
                return build(cls, state, unset)
            if cls is not None and tag == "~pydantic" and is_pydantic(cls):
                return cls.model_validate_json(state)
            if cls is not None and tag == "~enum" and issubclass(cls, Enum):
                return cls(state) if issubclass(cls, Flag) else cls[state]
        except Exception as error:
            raise Refusal(
                f"does not fit this version of {cls.__name__} ({describe(error)}). "
                "Use the version of the code that stored it."
            ) from error
        raise Refusal(
            f"holds an instance of {name!r:.80}, which no annotation here names. "
            "Import the task, in the version that stored it, or add the class to its annotation."
        )
