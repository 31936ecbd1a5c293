"""Stored values as one line of text for an operator. This needs no annotations."""

import re
from typing import Any

from liteq._codec.hints import Hint
from liteq._codec.refusal import Refusal
from liteq._codec.unpack import DAMAGE, Unpacker, parse_call, parse_value
from liteq._util.text import printable

_LITERAL = re.compile(r"""b?(?:'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)""")
_LONGEST_ESCAPE = len("\\U0001f600")
_ESCAPE = re.compile(r"\\(?:\\|(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}))")


def preview_call(payload: bytes | str, limit: int = 2000) -> str:
    """The arguments as they would be typed, in at most `limit` printable characters."""
    try:
        args, kwargs = parse_call(payload)
        named = [f"{name}={_show(node, limit)}" for name, node in kwargs.items()]
        return _clip(", ".join([*(_show(node, limit) for node in args), *named]), limit)
    except (Refusal, *DAMAGE):
        return _unreadable(payload, limit)


def preview_value(text: bytes | str | None, limit: int = 2000) -> str:
    try:
        return _clip(_show(None if text is None else parse_value(text), limit), limit)
    except (Refusal, *DAMAGE):
        return _unreadable(text, limit)


class _Shown:
    """Text that `repr` prints without quotes."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


class _PreviewUnpacker(Unpacker):
    """Puts text in the place of the application's classes, and of ints too long to print."""

    def unpack(self, node: Any, depth: int = 0) -> Any:
        value = super().unpack(node, depth)
        return _Shown(hex(value)) if type(value) is int and value.bit_length() > 2000 else value

    def instance(self, tag: str, name: str, state: Any, unset: list[str]) -> Any:
        if tag == "~object":
            return _Shown(f"{name}({', '.join(f'{key}={item!r}' for key, item in state.items())})")
        if tag == "~enum" and type(state) is str:
            return _Shown(f"{name}.{state}")
        return _Shown(f"{name}({state if tag == '~pydantic' else repr(state)})")


def _show(node: Any, limit: int) -> str:
    """`repr` escapes much that is ordinary text. That is undone, and `_clip` escapes the rest."""
    text = repr(_PreviewUnpacker(_NO_CLASSES).unpack(node))[: _LONGEST_ESCAPE * (limit + 1)]
    return _LITERAL.sub(_unescaped, text) if "\\" in text else text


def _unescaped(literal: re.Match[str]) -> str:
    if literal[0].startswith("b"):
        return literal[0]
    return _ESCAPE.sub(lambda m: chr(int(m[0][2:], 16)) if m[1] else m[0], literal[0])


def _unreadable(stored: object, limit: int) -> str:
    start = stored[:limit] if isinstance(stored, bytes | str) else stored
    return _clip(f"unreadable: {start!r}", limit)


def _clip(text: str, limit: int) -> str:
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else (text[: limit - 1] + "…")[:limit]


_NO_CLASSES = Hint()
