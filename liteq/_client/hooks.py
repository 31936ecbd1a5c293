"""An application's hooks, each brought to one shape."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

from liteq._codec.hints import safe_signature
from liteq._errors import ConfigError

Hook = Callable[[Any], Any]


@dataclass
class Hooks:
    around_enqueue: list[Hook] = field(default_factory=list)
    around_job: list[Hook] = field(default_factory=list)
    worker_lifespan: list[Hook] = field(default_factory=list)
    on_dead: list[Hook] = field(default_factory=list)

    @contextlib.asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            for hook in self.worker_lifespan:
                await enter(stack, hook(None))
            yield


def context_hook(fn: Callable[..., Any], kind: str) -> Hook:
    """A function of one argument that gives a context manager. `fn` may ignore the argument."""
    if not callable(fn) or inspect.iscoroutinefunction(fn):
        raise ConfigError(f"{kind} takes a context manager function: one with a `yield` in it.")
    if kind == "around_enqueue" and inspect.isasyncgenfunction(inspect.unwrap(fn)):
        raise ConfigError("around_enqueue also wraps plain enqueue(), so it cannot be async.")
    factory: Callable[..., Any] = fn
    if inspect.isgeneratorfunction(fn):
        factory = contextlib.contextmanager(fn)
    elif inspect.isasyncgenfunction(fn):
        factory = contextlib.asynccontextmanager(fn)
    takes_job = _takes_job(fn, kind)

    def hook(job: object) -> Any:
        manager = factory(job) if takes_job else factory()
        if not (hasattr(manager, "__enter__") or hasattr(manager, "__aenter__")):
            raise ConfigError(
                f"The {kind} hook {fn!r} returned {manager!r:.80}. Put a `yield` in it, or return "
                "a context manager."
            )
        return manager

    return hook


def _takes_job(fn: Callable[..., Any], kind: str) -> bool:
    """An optional parameter is left alone: that of Django's `atomic` is a database's name."""
    try:
        signature = safe_signature(fn)
    except (TypeError, ValueError):
        return False
    offers_job = kind != "worker_lifespan"
    with contextlib.suppress(TypeError):
        signature.bind()
        return offers_job and any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values())
    with contextlib.suppress(TypeError):
        signature.bind(None)
        if offers_job:
            return True
    given = "the application" if kind == "inner=" else "the job"
    fits = f"one argument, {given}, or none" if offers_job else "no arguments"
    raise ConfigError(f"The {kind} hook {fn!r} cannot be called. Make it take {fits}.")


async def enter(stack: contextlib.AsyncExitStack, manager: Any) -> None:
    if hasattr(manager, "__aenter__"):
        await stack.enter_async_context(manager)
    else:
        stack.enter_context(manager)
