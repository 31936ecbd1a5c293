"""Recognising values that JSON holds as they are, which most arguments are."""

import math
from collections.abc import Iterable
from typing import Any

from liteq._codec.refusal import TooDeep

INT_MIN, INT_MAX = -(2**63), 2**63 - 1

# A walk remembers each container of at least this many bytes, and does not enter it again.
# Otherwise 40 lists that each hold the next one twice would be walked up to the size limit.
WORTH_REMEMBERING = 1024


def room_after_json(
    values: Iterable[Any], room: int, depth: int = 0, sizes: dict[object, int] | None = None
) -> int:
    """Negative unless the values are plain JSON that may fit, and so need no `Packer`.

    It does not look for lone surrogates, which the JSON encoder rejects by itself.
    """
    for value in values:
        cls = type(value)
        if cls is str:
            room -= len(value)
        elif cls is int:
            if not INT_MIN <= value <= INT_MAX:
                return -1
        elif cls is float:
            if not math.isfinite(value):
                return -1
        elif cls is dict or cls is list:
            if sizes is None:
                sizes = {}
            elif sizes and (size := sizes.get((id(value), depth))):
                room -= size
                continue
            items, left = value, room - 2 * len(value)  # Each item is a character and a comma.
            if left < 0 or depth >= TooDeep.LIMIT:
                return -1
            if cls is dict:
                for key in value:
                    if type(key) is not str:
                        return -1
                    left -= len(key)
                if len(value) == 1 and key.startswith("~"):
                    return -1
                items = value.values()
            if (left := room_after_json(items, left, depth + 1, sizes)) < 0:
                return -1
            if room - left >= WORTH_REMEMBERING:
                sizes[id(value), depth] = room - left
            room = left
        elif value is not None and cls is not bool:
            return -1
    return room
