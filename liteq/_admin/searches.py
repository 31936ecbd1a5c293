"""Looking for text in a job as people are shown it, which is not quite how it is stored."""

import re
from collections.abc import Mapping
from contextlib import suppress

from liteq._client.info import METADATA
from liteq._codec import preview_call
from liteq._errors import LiteqError
from liteq._model.reports import Search
from liteq._model.stored import read_extras, read_failures
from liteq._util.text import printable

WHOLE = 2**40  # A preview's limit that shortens nothing.

_MOST_WORDS = 3
# Escapes, exponents and offsets are spelt in one way for people, and in another in JSON.
_RESPELT = re.compile(r"\\(x\w{0,2}|u\w{0,4}|U\w{0,8}|.)|(?<=\d)e[+-]\d+|(days|seconds)=-?\d+")
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
# Words that are shown for a value which is stored under a "~tag".
_OF_TYPES = """datetime timedelta days microseconds tzinfo timezone utc zoneinfo ZoneInfo key fold
    UUID Decimal bytearray frozenset PurePosixPath PureWindowsPath"""
_TAGGED = '"~'
_IN_BASE64 = '"~byte'


def in_arguments(text: str) -> Search:
    """As a row shows them, such as `customer=4711`, or as they are stored."""
    found = _pattern(text).search

    def accepts(payload: bytes | str) -> bool:
        stored = payload if isinstance(payload, str) else payload.decode(errors="replace")
        return bool(found(stored) or found(f"({preview_call(payload, WHOLE)})"))

    return Search("arguments", _pieces(text), accepts)


def in_error(text: str) -> Search:
    found = _pattern(text).search

    def accepts(errors: bytes | str) -> bool:
        return any(found(printable(str(e))) or found(str(e)) for e in read_failures(errors)[-1:])

    return Search("errors", _pieces(text), accepts)


def in_metadata(wanted: Mapping[str, object]) -> Search:
    """Text also matches a value that is written so, since a form or a command has only text."""

    def accepts(extras: bytes | str) -> bool:
        with suppress(LiteqError):
            has = METADATA.decode_result(read_extras(extras).metadata) or {}
            return all(
                name in has and value in (has[name], str(has[name]), repr(has[name]))
                for name, value in wanted.items()
            )
        return False

    values = [str(value) for value in wanted.values() if type(value) in (str, int)]
    return Search("extras", (('"metadata"',), *_pieces(" ".join([*wanted, *values]))), accepts)


def _pattern(text: str) -> re.Pattern[str]:
    """Any spaces match any others, as a page shows them alike. A number matches only whole."""
    text = text.strip().removesuffix("…").strip() or text  # As copied from a shortened row.
    parts = re.split(r"\s*([=,])\s*", text)
    body = "".join(
        rf"\s*{part}\s*" if at % 2 else r"\s+".join(map(re.escape, re.split(r"\s+", part)))
        for at, part in enumerate(parts)
    ).removeprefix(r"\s*")
    number = re.fullmatch(r"(\w+\s*=\s*)?-?\d+", text)
    if re.match(r"\w+\s*=", text):
        body = rf"(?<!\w){body}"
    elif re.match(r"\d+\b", text):
        body = rf"(?<!\d)(?<!\d\.){body}" if number else rf"(?<!\d){body}"
    if re.search(r"\b\d+$", text):
        body += r"(?!\.?\d)" if number else r"(?!\d)"
    return re.compile(body)


def _pieces(text: str) -> tuple[tuple[str, ...], ...]:
    """What the stored JSON must have, for the longest words of the text."""
    words = set(re.findall(r"[^\W_]+", _RESPELT.sub(" ", text)))
    longest = sorted(words, key=lambda word: (word in _OF_TYPES, -len(word), word))
    is_bytes = re.search(r"\bb['\"]", text)
    return tuple(
        (
            word,
            *(stored for shown, stored in _CONSTANTS.items() if word in shown),
            *([_TAGGED] if word in _OF_TYPES else [_IN_BASE64] if is_bytes else []),
        )
        for word in longest[:_MOST_WORDS]
    )
