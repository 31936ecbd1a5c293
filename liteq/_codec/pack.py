"""From Python values to trees that JSON holds without loss."""

import json
import math
import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from liteq._codec.hints import Hint, is_modelled
from liteq._codec.objects import alike, fields_of, is_pydantic, is_record
from liteq._codec.plain import INT_MAX, INT_MIN, WORTH_REMEMBERING
from liteq._codec.refusal import Refusal, TooDeep, TooLarge, describe, subscript
from liteq._codec.unpack import PATHS, Unpacker

has_surrogate = re.compile("[\ud800-\udfff]").search


def _zoned(value: datetime | time) -> str | list[Any]:
    zone = value.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        return [value.replace(tzinfo=None).isoformat(), value.fold, zone.key]
    offset = value.utcoffset()
    if zone is not None and (offset is None or value.replace(tzinfo=timezone(offset)) != value):
        raise Refusal(f"has a time zone of type {type(zone).__name__}. Use zoneinfo.ZoneInfo.")
    if offset and offset.microseconds:
        raise Refusal("has a UTC offset with a fraction of a second. Convert it to UTC.")
    return [value.isoformat(), 1, None] if value.fold else value.isoformat()


_LEAVES: dict[type, Callable[[Any], Any]] = {
    bytes: lambda value: {"~bytes": b64encode(value).decode()},
    bytearray: lambda value: {"~bytearray": b64encode(value).decode()},
    datetime: lambda value: {"~datetime": _zoned(value)},
    time: lambda value: {"~time": _zoned(value)},
    date: lambda value: {"~date": value.isoformat()},
    timedelta: lambda value: {"~timedelta": [value.days, value.seconds, value.microseconds]},
    UUID: lambda value: {"~uuid": str(value)},
    Decimal: lambda value: {"~decimal": str(value)},
}
_PATH_NAMES = {type(cls()): name for name, cls in PATHS.items()}


class Packer:
    """Packs one value."""

    def __init__(self, hint: Hint, max_bytes: float = math.inf) -> None:
        self.size = 0  # The JSON of what has been packed has at least this many bytes.
        self._hint = hint
        self._max_bytes = max_bytes
        self._within_record = False
        self._paths = 0
        # The value is kept so that its id stays its own. Then its node, size and count of paths.
        self._packed: dict[object, tuple[Any, Any, int, int]] = {}

    def pack(self, value: Any, depth: int = 0) -> Any:
        cls = type(value)
        if cls is str:
            self._spend(len(value))
            if value.isascii() or not has_surrogate(value):
                return value
            return {"~str": b64encode(value.encode(errors="surrogatepass")).decode()}
        if cls is int:
            return value if INT_MIN <= value <= INT_MAX else self._leaf({"~int": hex(value)})
        if cls is float:
            return value if math.isfinite(value) else {"~float": repr(value)}
        if value is None or cls is bool:
            return value
        if cls is bytes or cls is bytearray:
            self._spend(len(value))
            return _LEAVES[cls](value)
        if cls in _LEAVES:
            return self._leaf(_LEAVES[cls](value))

        key = id(value), depth, self._within_record
        if key in self._packed:
            _, node, size, paths = self._packed[key]
            self._paths += paths
            self._spend(size)
            return node
        size, paths = self.size, self._paths
        if cls is dict:
            node = self._dict(value, depth)
        elif cls is list:
            node = self._items(value, value, depth)
        elif cls is tuple:
            node = {"~tuple": self._items(value, value, depth)}
        elif cls is set or cls is frozenset:
            node = {f"~{cls.__name__}": self._set(value, depth)}
        else:
            node = self._object(value, depth)
        if self.size - size >= WORTH_REMEMBERING:
            self._packed[key] = value, node, self.size - size, self._paths - paths
        return node

    def _spend(self, size: int) -> None:
        self.size += size
        if self.size > self._max_bytes:
            raise TooLarge(self._max_bytes)

    def _leaf(self, node: dict[str, Any]) -> Any:
        [(tag, body)] = node.items()
        self._spend(len(tag) + len(body))
        return node

    def _items(
        self, holder: Any, items: Any, depth: int, step: Callable[[int], str] = subscript
    ) -> list[Any]:
        if depth >= TooDeep.LIMIT:
            raise TooDeep
        self._spend(2 * len(items))  # Each is a character and a comma.
        packed: list[Any] = []
        try:
            for item in items:
                packed.append(self.pack(item, depth + 1))
        except Refusal as refusal:
            refusal.inside(holder, step(len(packed)))
            raise
        return packed

    def _set(self, value: Any, depth: int) -> list[Any]:
        return self._items(value, value, depth, lambda _: "{a member}")

    def _dict(self, value: dict[Any, Any], depth: int) -> Any:
        items = self._items(value, value.values(), depth, lambda at: subscript(list(value)[at]))
        keys: Any = value
        for key in value:
            if type(key) is not str or not key.isascii():
                keys = self._items(value, value, depth, lambda _: "{a key}")
                break
        else:
            self._spend(sum(map(len, value)))
        if keys is value or all(type(key) is str for key in keys):
            plain = dict(zip(keys, items, strict=True))
            looks_tagged = len(plain) == 1 and next(iter(plain)).startswith("~")
            if len(plain) == len(items) and not looks_tagged:
                return plain
        return {"~dict": self._pairs(zip(keys, items, strict=True))}

    def _pairs(self, pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
        return [list(pair) for pair in pairs]

    def _object(self, value: Any, depth: int) -> Any:
        cls, names = type(value), self._hint.names
        if cls in _PATH_NAMES:
            return self._path(value)
        if cls in names and isinstance(value, Enum):
            return self._member(value)
        if cls in names and is_record(cls):
            return self._record(value, depth)
        if not isinstance(value, str | int):
            if cls not in self._hint.revealed.names or cls in names:
                raise Refusal(self._explain(cls))
            if isinstance(value, Enum):
                return self._member(value)
            return self._record(value, depth)
        # The base class's methods, since a subclass may override its own.
        plain = self.pack(str.__str__(value) if isinstance(value, str) else int.__int__(value))
        for base in cls.__mro__:
            if base in names and not is_modelled(base):
                return self._checked(value, {"~subclass": [names[base], plain]})
        return self._hidden_scalar(value, plain)

    def _path(self, value: PurePath) -> Any:
        """Stored as an object, since a worker of liteq 0.1 takes an unknown tag for damage."""
        self._paths += 1
        name = _PATH_NAMES[type(value)]
        self._spend(len(name))
        return {"~object": [name, {"text": self.pack(str(value))}]}

    def _name(self, cls: type) -> str:
        return self._hint.names.get(cls) or self._hint.revealed.names[cls]

    def _member(self, value: Enum) -> Any:
        member = value.value if isinstance(value, Flag) else value.name
        return self._checked(value, {"~enum": [self._name(type(value)), self.pack(member)]})

    def _hidden_scalar(self, value: Any, plain: Any) -> Any:
        """Even an enum gets this tag, which a worker that cannot find the class reads as plain."""
        hint, cls = self._hint, type(value)
        for base in cls.__mro__:
            if base in hint.revealed.names and base not in hint.names:
                try:
                    return self._checked(value, {"~subclass": [self._name(base), plain]})
                except Refusal:
                    hint.warn_once(
                        f"holds a {cls.__name__}, which cannot be rebuilt from its plain value "
                        "and arrives as that. Import the class outside `if TYPE_CHECKING:`."
                    )
        hint.warn_if_lost(cls.__name__)
        return plain

    def _record(self, value: Any, depth: int) -> Any:
        name, fields = self._name(type(value)), fields_of(value)
        if any(map(has_surrogate, fields)):
            raise Refusal("has a field whose name is not valid Unicode. Rename the field.")
        pydantic, before = is_pydantic(type(value)), (self.size, self._paths)
        nested, self._within_record = self._within_record, True
        try:
            items = self._items(value, fields.values(), depth, lambda at: f".{list(fields)[at]}")
        except (TooDeep, TooLarge):
            raise
        except Refusal:
            # Only pydantic knows how to write its URLs, addresses and custom types.
            if pydantic and (node := self._by_pydantic(value, before)):
                return node
            raise
        finally:
            self._within_record = nested
        # Stored jobs and their unique keys have this form for a model that holds a path.
        if pydantic and self._paths > before[1] and (node := self._by_pydantic(value, before)):
            return node
        self._spend(len(name) + sum(map(len, fields)))
        body = [name, dict(zip(fields, items, strict=True))]
        if pydantic and (unset := self._unset(value, fields)):
            body.append(unset)
        # The check of the outermost record covers those inside it.
        return {"~object": body} if nested else self._checked(value, {"~object": body})

    def _by_pydantic(self, model: Any, before: tuple[int, int]) -> Any:
        """None if pydantic cannot bring it back. `before` has the counts from before its fields."""
        after = self.size, self._paths
        self.size, self._paths = before
        try:
            text = model.model_dump_json(by_alias=True, round_trip=True, warnings=False)
            return self._checked(model, {"~pydantic": [self._name(type(model)), self.pack(text)]})
        except Exception:
            self.size, self._paths = after
            return None

    def _unset(self, model: Any, fields: dict[str, Any]) -> list[str]:
        return [name for name in fields if name not in model.model_fields_set]

    def _checked(self, value: Any, node: Any) -> Any:
        """Constructors can do anything, so the only proof is to do what the worker will do."""
        try:
            if alike(value, Unpacker(self._hint).unpack(node)):
                return node
            problem = "the copy differs"
        except RecursionError:
            raise
        except Exception as error:
            problem = describe(error.__cause__ or error)
        raise Refusal(
            f"is of type {type(value).__name__}, which cannot be rebuilt from what is stored "
            f"({problem}). Send plain values and build it in the task."
        )

    def _explain(self, cls: type) -> str:
        start = f"is of type {cls.__name__}"
        for base in cls.__mro__:
            if base in self._hint.revealed.names:
                return (
                    f"{start}, a subclass of the annotated {base.__name__}, so it would not "
                    f"arrive as sent. Add {cls.__name__} to the annotation."
                )
        if is_modelled(cls) and self._hint.problem:
            return (
                f"{start}, and its annotation cannot be evaluated ({self._hint.problem}). "
                "Import the class at the top of the module, or send plain values."
            )
        if is_modelled(cls):
            return (
                f"{start}, which no annotation there names. Annotate it as {cls.__name__}, "
                "importable at run time from the task's module, or send plain values."
            )
        for base in (dict, list, tuple, set, frozenset, float, Path, *_LEAVES):
            if issubclass(cls, base):
                return f"{start}, which would not arrive as sent. Make it a plain {base.__name__}."
        return f"{start}, which cannot be stored. Send an id or plain values in its place."


class CanonicalPacker(Packer):
    """Packs equal values of one type alike. What it makes is for hashing, and is never read."""

    def text(self, value: Any) -> str:
        return _canonical(self.pack(value))

    def pack(self, value: Any, depth: int = 0) -> Any:
        cls = type(value)
        if cls is datetime and value.utcoffset() is not None:
            return {"~instant": str(value - datetime.min.replace(tzinfo=UTC))}
        if cls is Decimal and value.is_finite():
            # Decimal.normalize would round to the precision of the thread's context.
            sign, digits, _ = value.as_tuple()
            figures = "".join(map(str, digits)).rstrip("0")
            return {"~decimal": [sign, figures, value.adjusted()] if value else 0}
        return super().pack(0.0 if cls is float and value == 0 else value, depth)

    def _set(self, value: Any, depth: int) -> list[Any]:
        return sorted(super()._set(value, depth), key=_canonical)

    def _pairs(self, pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
        return sorted(super()._pairs(pairs), key=_canonical)

    def _unset(self, model: Any, fields: dict[str, Any]) -> list[str]:
        return []

    def _hidden_scalar(self, value: Any, plain: Any) -> Any:
        return plain  # The hash must not depend on whether this process can find the class.

    def _checked(self, value: Any, node: Any) -> Any:
        return node


# The standard library's encoder, because msgspec's spelling of floats varies between versions.
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
