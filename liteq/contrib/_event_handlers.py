"""FastAPI's `on_event` handlers, which it leaves out as soon as it is given any lifespan."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def displaced_handlers(app: Any, ours: object) -> AsyncIterator[None]:
    """Run the handlers that would have run if `app` had not been given the lifespan `ours`."""
    router = getattr(app, "router", None)
    parts = _parts(getattr(router, "lifespan_context", None))
    given = [part for part in parts if not _is_frameworks(part)]

    def displaced(event: str) -> list[Callable[[], Any]]:
        if given[:1] != [ours]:
            return []
        # A router with no lifespan runs its own handlers, which FastAPI also copies to the app.
        routers = [getattr(part, "_router", None) for part in parts]
        theirs = [handler for other in routers for handler in getattr(other, event, ())]
        return [handler for handler in getattr(router, event, ()) if handler not in theirs]

    await _call(displaced("on_startup"))
    try:
        yield
    finally:
        await _call(displaced("on_shutdown"))


def _parts(lifespan: Any) -> list[Any]:
    """The lifespans that FastAPI has merged into one: the application's, then its routers'."""
    parts, pending = [], [lifespan]
    while pending:
        fn = inspect.unwrap(part := pending.pop())
        if inspect.isfunction(fn) and fn.__module__ == "fastapi.routing":
            merged = inspect.getclosurevars(fn).nonlocals
            if {"nested_context", "original_context"} <= merged.keys():
                pending += [merged["nested_context"], merged["original_context"]]
                continue
        parts.append(part)
    return parts


def _is_frameworks(lifespan: object) -> bool:
    return getattr(lifespan, "__module__", "").startswith(("fastapi.", "starlette."))


async def _call(handlers: Iterable[Callable[[], Any]]) -> None:
    for handler in handlers:
        if inspect.isawaitable(result := handler()):
            await result
