"""The options that both kinds of DSN take in their query string."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from liteq._util.checks import one_of, seconds
from liteq._util.notation import parse_duration, unquoted

SHARED_OPTIONS = ("wakeups", "lock_timeout")

_SECRET = re.compile("password|secret|scram")


@dataclass(frozen=True)
class Tuning:
    poll_only: bool
    lock_timeout: float


def take_tuning(options: dict[str, str]) -> Tuning:
    """Remove the shared options from `options`, and check them."""
    wakeups = one_of(options.pop("wakeups", "push"), "wakeups", "push", "poll")
    timeout = read_timeout(options.pop("lock_timeout", "10"), "lock_timeout")
    return Tuning(wakeups == "poll", min(seconds(timeout, "lock_timeout", positive=True), 86400.0))


def read_timeout(text: str, option: str) -> float:
    """Seconds, from any spelling of a number or from a duration such as 30s."""
    try:
        return float(text)
    except ValueError:
        return parse_duration(text, option, short=True)


def without_password(url: str) -> str:
    """A Postgres URL that has been read without error, made fit to be shown."""
    location, _, query = unquoted(url).partition("?")
    pairs = [p for p in query.split("&") if p and not _SECRET.search(unquote(p.partition("=")[0]))]
    location = re.sub(r"(://[^:@/]*):[^@]*@", r"\1@", location)
    return f"{location}?{'&'.join(pairs)}".removesuffix("?")
