"""Slowing down whoever guesses at the password."""

import ipaddress
import logging
import math
from collections import OrderedDict
from time import monotonic
from typing import TypeVar

log = logging.getLogger("liteq")

T = TypeVar("T")

GUESSES = 10
WINDOW = 60.0

_REMEMBERED = 10_000


class Throttle:
    """Owns this process's memory of wrong passwords, and of the browsers that gave the right one.

    Guesses count against an address. A browser that has signed in has a count of its own, so a
    guesser behind the same proxy cannot lock it out.
    """

    def __init__(self) -> None:
        self._wrong: OrderedDict[str, dict[int, float]] = OrderedDict()
        self._browsers: OrderedDict[str, None] = OrderedDict()

    def client(self, address: str, token: str) -> str:
        return token if token in self._browsers else _network(address)

    def wait(self, client: str) -> int:
        """The seconds until this client's next password is looked at."""
        recent = self._recent(client)
        if len(recent) < GUESSES:
            return 0
        return max(1, math.ceil(min(recent.values()) + WINDOW - monotonic()))

    def note_wrong(self, client: str, password: bytes) -> None:
        # A tab that keeps sending yesterday's password makes one guess.
        recent = self._recent(client) | {hash(password): monotonic()}
        _remember(self._wrong, client, recent)
        if len(recent) == GUESSES:
            who = "a browser that had signed in" if client in self._browsers else repr(client)
            log.warning("The dashboard got %d wrong passwords in a minute from %s.", GUESSES, who)

    def note_right(self, token: str) -> None:
        _remember(self._browsers, token, None)

    def _recent(self, client: str) -> dict[int, float]:
        since = monotonic() - WINDOW
        return {guess: at for guess, at in self._wrong.get(client, {}).items() if at > since}


def _remember(table: OrderedDict[str, T], key: str, value: T) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > _REMEMBERED:
        table.popitem(last=False)


def _network(address: str) -> str:
    """One IPv6 host has a whole /64 to choose from."""
    try:
        host = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(host.ipv4_mapped or ipaddress.IPv6Network((int(host), 64), strict=False))
