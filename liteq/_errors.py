"""Everything that liteq raises, and the two exceptions that a job raises at liteq."""

from collections.abc import Iterable
from datetime import timedelta


class LiteqError(Exception):
    """The root of every error that liteq raises."""


class ConfigError(LiteqError, ValueError):
    """An option, DSN, schedule or call cannot be used as given."""


class UnknownOption(ConfigError, TypeError):
    """A keyword that does not exist. Python's own complaint about one is a TypeError."""


class NoTransaction(ConfigError):
    def __init__(self, *args: object) -> None:
        super().__init__(
            "connection= has no open transaction for the step to be part of. Begin one first, or "
            "leave out using(connection=…)."
        )


class ArgumentError(LiteqError, TypeError, ValueError):
    """A value does not fit the task's signature, or cannot be stored."""


class UnreadableJob(LiteqError):
    """What the store holds is not something that liteq wrote, so no retry can help."""


class StoreError(LiteqError):
    """The database could not do what was asked. The driver's error is the cause."""


class StoreUnavailable(StoreError):
    """The database is out of reach, or a lock was held for too long. It is worth trying again."""


class SchemaError(StoreError):
    """The database has no liteq tables, or has ones that this code may not use."""


class JobNotFound(LiteqError, LookupError):
    """No job has this id, or it has been pruned."""


class JobFailed(LiteqError):
    """The job is dead."""


class JobCancelled(LiteqError):
    """The job was cancelled, or it expired."""


class ResultUnavailable(LiteqError):
    """The job succeeded, or will, but its result is not stored."""


class ResultTimeout(LiteqError, TimeoutError):
    """The job had not finished when the wait ended. It is still in the queue."""


class JobTimeout(LiteqError, TimeoutError):
    """The error of an attempt that ran past its `timeout`."""


class SignalTimeout(LiteqError, TimeoutError):
    """No signal came before the `timeout` of a `receive`."""


class Abort(LiteqError):
    """Raise this in a job to send it straight to dead, with no retries."""


class Snooze(LiteqError):
    """Raise this in a job to run it again after `seconds`, at no cost in attempts."""

    def __init__(self, seconds: float | timedelta) -> None:
        super().__init__(seconds)
        self.seconds = seconds


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """A sentence that offers the closest of `choices`, or else lists some of them."""
    import difflib

    known = sorted(choices)
    if close := difflib.get_close_matches(str(word), known, n=1):
        return f"Did you mean {close[0]!r}?"
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:20])}{', …' if len(known) > 20 else ''}."


def refuse_unknown(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            raise UnknownOption(f"{owner} has no option {name!r}. {did_you_mean(name, known)}")


# Tracebacks then show the name under which each is imported.
for _error in (LiteqError, *LiteqError.__subclasses__(), *StoreError.__subclasses__()):
    if _error is not UnreadableJob:
        _error.__module__ = "liteq"
