"""Noticing a schedule that is declared while the application serves, and so will not last."""

import inspect
import logging
import threading
import weakref
from collections.abc import Iterator
from types import FrameType

from liteq._client.core import Core
from liteq._client.current_job import current

log = logging.getLogger("liteq.schedule")

# The Apps for which a worker has started in this process.
served: "weakref.WeakSet[Core]" = weakref.WeakSet()


def warn_if_late(core: Core, method: str) -> None:
    frames = list(_callers())
    if not frames or _is_loading(frames):
        return
    if (
        core in served
        or current.get(None) is not None
        or threading.current_thread() is not threading.main_thread()
        or any(map(_serves_a_request, frames))
    ):
        log.warning(
            "%s(…) was called at run time, at %s:%d. That schedule lives only in this process: it "
            "needs a worker here, cannot be changed or removed, and stops at the next restart. "
            "To store one, use schedule(name, task.prepare(…), %s=…).",
            *(method, frames[0].f_code.co_filename, frames[0].f_lineno, method),
        )


def _callers() -> Iterator[FrameType]:
    """The frames outside liteq, innermost first."""
    frame = inspect.currentframe()
    while frame:
        if not frame.f_globals.get("__name__", "").startswith("liteq."):
            yield frame
        frame = frame.f_back


def _is_loading(frames: list[FrameType]) -> bool:
    """A module's own code runs again at each start, even if a request made Python import it."""
    return frames[0].f_code.co_name == "<module>" or any(
        frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame in frames
    )


def _serves_a_request(frame: FrameType) -> bool:
    """Is it the call of a WSGI or an ASGI application?"""
    parameters = frame.f_code.co_varnames[: frame.f_code.co_argcount]
    scope = frame.f_locals.get("scope") if "receive" in parameters else None
    is_asgi = isinstance(scope, dict) and scope.get("type") in ("http", "websocket")
    return is_asgi or "start_response" in parameters
