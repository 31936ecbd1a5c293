"""From a function and its options to a task's `Definition`."""

import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from liteq._client.definition import Definition
from liteq._client.options import BATCHED, TASK, GivenTo, checked
from liteq._client.task_gates import TaskGates
from liteq._client.unique import uniqueness
from liteq._codec import Signature
from liteq._codec.hints import bare_signature
from liteq._codec.items import ItemFunction
from liteq._errors import ConfigError
from liteq._model.job import Batching
from liteq._model.stored import UNPINNED
from liteq._util.checks import label

OWNERS = {TASK: "A task", BATCHED: "A batched task"}


def define(fn: Callable[..., Any], options: Mapping[str, Any], place: GivenTo = TASK) -> Definition:
    declared: object = fn
    if isinstance(declared, classmethod):
        raise ConfigError(
            f"{declared.__func__.__qualname__} is a classmethod, and has no class yet. Make it a "
            "@staticmethod, or register it after the class, as in app.task(Class.method)."
        )
    if not callable(fn):
        raise ConfigError(f"{fn!r} is not a function. Give options by keyword: @app.task(name=…).")
    given = checked(options, place, OWNERS[place])
    name = given.pop("name", None) or _default_name(fn)
    body = fn.__func__ if isinstance(fn, staticmethod) else fn
    if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
        raise ConfigError(f"{name} is a generator, so calling it runs nothing. Return a list.")
    limits, fair = given.pop("limit", ()), given.pop("fair", None)
    batching = _batching(name, fn, given) if place is BATCHED else None
    of_a_job = ItemFunction(fn) if batching else fn
    turn = batching.size if batching else 1
    return Definition(
        name,
        Signature(name, of_a_job),
        fn,
        unique=uniqueness(name, of_a_job, given),
        gates=TaskGates(name, of_a_job, limits, fair, turn) if limits or fair else None,
        batching=batching,
        pin=given.pop("worker", UNPINNED),
        is_async=any(map(inspect.iscoroutinefunction, (body, type(body).__call__))),
        in_child_process=given.pop("executor", None) == "process",
        **given,
    )


def _batching(name: str, fn: Callable[..., Any], given: dict[str, Any]) -> Batching:
    try:
        bare_signature(fn).bind([])
    except TypeError:
        raise ConfigError(
            f"{name} is batched, so it is called with one argument: a list of items."
        ) from None
    return Batching(given.pop("size", 100), given.pop("max_wait", 1.0))


def _default_name(fn: Callable[..., Any]) -> str:
    qualname = getattr(fn, "__qualname__", "<lambda>")
    if qualname.endswith("<lambda>"):
        raise ConfigError(f"{fn!r} has no name of its own. Give the task one with name=.")
    module = fn.__module__
    if module in ("__main__", "__mp_main__"):
        module = _importable_name(sys.modules[module])
    return label(f"{module}.{qualname}", "name")


def _importable_name(script: object) -> str:
    """The name that a script has when a worker imports it."""
    if spec := getattr(script, "__spec__", None):
        return str(spec.name)
    path = Path(getattr(script, "__file__", "__main__")).absolute()
    parts = [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)
