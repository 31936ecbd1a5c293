"""A Django task as a liteq task."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, Unpack

from django.utils import timezone

from liteq._client.current_job import current_job
from liteq._client.options import DJANGO, TaskOptions, allowed
from liteq._codec.hints import safe_signature
from liteq._errors import Abort, ConfigError, refuse_unknown
from liteq._util.threads import off_loop
from liteq.contrib.django._api import base, normalize_json, signals
from liteq.contrib.django._failures import LastErrors
from liteq.contrib.django._results import amend

F = TypeVar("F", bound=Callable[..., Any])


# Django's backends record a TypeError, and being an Abort keeps it from being retried.
_NotJson = type("TypeError", (TypeError, Abort), {"__module__": "builtins"})


def options(**given: Unpack[TaskOptions]) -> Callable[[F], F]:
    """Give liteq's task options to a function, under `@task`. Other backends ignore them."""
    refuse_unknown(given, allowed(DJANGO), "@options")

    def mark(fn: F) -> F:
        if isinstance(fn, base.Task):
            raise ConfigError(f"@options is above @task on {fn.module_path}. Put it below.")
        vars(fn)["_liteq_options"] = given
        return fn

    return mark


def options_of(task: Any, defaults: dict[str, Any]) -> Any:
    return {
        "retries": 0,  # A task that was written for any backend may not be safe to repeat.
        **defaults,
        **getattr(task.func, "_liteq_options", {}),
        "name": task.module_path,
        "queue": task.queue_name,
        "priority": int(task.priority),
    }


def runner_of(task: Any, result_of: Callable[[int], Any], errors: LastErrors) -> Callable[..., Any]:
    """The function that the worker calls: the task's own, with its context and signals.

    The signals are robust, since a receiver's error must not make finished work run again.
    """

    def call(result: Any, args: Any, kwargs: Any) -> Any:
        context = [base.TaskContext(task_result=result)] if task.takes_context else []
        return task.func(*context, *args, **kwargs)

    def run(*args: Any, **kwargs: Any) -> Any:
        result = result_of(current_job().id)
        signals.task_started.send_robust(sender(result), task_result=result)
        with errors.keeping(current_job()):
            value = _succeed(result, call(result, args, kwargs))
        signals.task_finished.send_robust(sender(result), task_result=result)
        return value

    async def arun(*args: Any, **kwargs: Any) -> Any:
        result = await off_loop(result_of, current_job().id)
        await signals.task_started.asend_robust(sender(result), task_result=result)
        with errors.keeping(current_job()):
            value = _succeed(result, await call(result, args, kwargs))
        await signals.task_finished.asend_robust(sender(result), task_result=result)
        return value

    runner: Any = arun if inspect.iscoroutinefunction(task.func) else run
    runner.__module__ = task.func.__module__  # What a child process imports.
    runner.__qualname__ = task.func.__qualname__  # How a method is recognised.
    runner.__signature__ = _signature(task)
    runner._liteq_annotated = partial(task.func, None) if task.takes_context else task.func
    return runner  # type: ignore[no-any-return]


def sender(result: Any) -> type:
    return type(result.task.get_backend())


def _signature(task: Any) -> inspect.Signature:
    """With no annotations, as Django passes JSON's types whatever they say."""
    parameters = list(safe_signature(task.func).parameters.values())[task.takes_context :]
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def _succeed(result: Any, returned: object) -> object:
    try:
        value: object = normalize_json(returned)
    except (TypeError, ValueError, RecursionError) as error:
        raise _NotJson(
            f"Its result is not JSON ({error}). Return lists, dicts, text or numbers."
        ) from error
    status = base.TaskResultStatus.SUCCESSFUL
    amend(result, status=status, finished_at=timezone.now(), _return_value=value)
    return value
