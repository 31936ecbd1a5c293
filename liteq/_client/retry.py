"""How long to wait before the next attempt."""

import random
from collections.abc import Callable

from liteq._errors import ConfigError
from liteq._util.checks import Duration, seconds

Backoff = Callable[[int, BaseException], Duration | None]

# It has no state, so forked workers do not draw the same numbers.
_random = random.SystemRandom()


def exponential(
    first: Duration = 5, factor: float = 2, cap: Duration = 3600, jitter: float = 0.1
) -> Backoff:
    """Wait `first` seconds, then `factor` times longer after each failure, up to `cap` seconds.

    Each wait varies by up to the fraction `jitter`, so that jobs do not all retry at once.
    """
    start, longest = seconds(first, "first"), seconds(cap, "cap")
    if not (isinstance(factor, int | float) and 1 <= factor <= 1e6):
        raise ConfigError(f"factor={factor!r} cannot be used. Give a number of 1 or more.")
    if not (isinstance(jitter, int | float) and 0 <= jitter <= 1):
        raise ConfigError(f"jitter={jitter!r} cannot be used. Give a fraction from 0 to 1.")

    def backoff(attempt: int, error: BaseException) -> float:
        try:
            wait = min(longest, start * float(factor) ** (attempt - 1))
        except OverflowError:
            wait = longest if start else 0.0
        return min(longest, wait * _random.uniform(1 - jitter, 1 + jitter))

    return backoff


DEFAULT_BACKOFF = exponential()


def as_backoff(value: Backoff | Duration) -> Backoff:
    if id(value) == id(exponential):
        raise ConfigError("backoff=liteq.exponential must be called: write liteq.exponential().")
    if callable(value):
        return value
    fixed = seconds(value, "backoff")
    return lambda attempt, error: fixed
