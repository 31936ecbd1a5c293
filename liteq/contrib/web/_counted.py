"""The jobs that a confirmation counted, packed into a field of its form.

They travel with the form, so that any process can act on a page that another one served.
"""

import base64
import struct
import zlib
from itertools import accumulate, pairwise

from liteq._errors import ConfigError

MOST = 1_000_000
LONGEST_FIELD = 11 * MOST  # Eight bytes an id in base64, even if nothing could be compressed.


def pack(ids: list[int]) -> str:
    """`ids` must ascend. The gaps between them repeat, and so compress well."""
    gaps = struct.pack(f"<{len(ids)}Q", *(b - a for a, b in pairwise([0, *ids])))
    return base64.urlsafe_b64encode(zlib.compress(gaps)).decode()


def unpack(field: str) -> list[int]:
    inflater = zlib.decompressobj()
    try:
        gaps = inflater.decompress(base64.urlsafe_b64decode(field), 8 * MOST + 1)
        ids = list(accumulate(gap for (gap,) in struct.iter_unpack("<Q", gaps)))
    except (ValueError, zlib.error, struct.error) as error:
        raise _damaged() from error
    if not inflater.eof or (ids and ids[-1] >= 2**63):
        raise _damaged()
    return ids


def _damaged() -> ConfigError:
    return ConfigError("The form's list of jobs is damaged. Go back, and reload the page.")
