"""From an exception to the `Failure` that is stored for it."""

import traceback
from types import TracebackType

from liteq._errors import Abort, Snooze, UnreadableJob
from liteq._model.stored import Failure
from liteq._util.text import printable, shorten

_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 16000

# The modules whose frames lie between a worker and a job's function.
_CALLERS = (
    *("liteq.", "anyio.", "asyncio.", "trio.", "contextlib."),
    *("django.tasks.", "django_tasks."),
)


def causes_of(error: BaseException) -> list[BaseException]:
    """The errors inside any exception groups. The one that decides a job's fate comes first."""
    found, pending = [], [error]
    while pending:
        if isinstance(inner := pending.pop(), BaseExceptionGroup):
            pending += reversed(inner.exceptions)
        else:
            found.append(inner)
    return sorted(found, key=_rank)


def _rank(error: BaseException) -> int:
    if isinstance(error, Abort | UnreadableJob):
        return 0
    if isinstance(error, Snooze):
        return 2
    # A task group cancels the other tasks when one fails.
    return 3 if type(error).__name__ in ("CancelledError", "Cancelled") else 1


def drop_own_frames(error: BaseException) -> None:
    """Make its traceback begin at the application's code, if it passed through any."""
    # A timeout's cause is the cancellation, which shows where the job was waiting.
    for each in filter(None, (error, error.__cause__)):
        if (frames := each.__traceback__) and _module(frames).startswith("liteq."):
            while frames and _module(frames).startswith(_CALLERS):
                frames = frames.tb_next
            if frames:
                each.with_traceback(frames)


def _module(frames: TracebackType) -> str:
    return f"{frames.tb_frame.f_globals.get('__name__')}."


def failure_of(error: BaseException) -> Failure:
    """Also drops liteq's frames from `error` itself, so that a log agrees with the store."""
    cause = causes_of(error)[0]
    try:
        message = str(cause)
    except BaseException:
        message = "(its message could not be read)"
    try:
        drop_own_frames(error)
        trace = "".join(traceback.format_exception(error))
    except BaseException:
        trace = "(its traceback could not be read)"
    return Failure(
        printable(type(cause).__name__[:200]),
        printable(shorten(message, _LONGEST_MESSAGE), keep="\n\t"),
        printable(shorten(trace, _LONGEST_TRACEBACK), keep="\n\t"),
    )
