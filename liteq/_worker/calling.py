"""Calling a job's function inside the application's hooks. Each call needs a fresh context."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, ExitStack
from types import CoroutineType
from typing import Any

from liteq._client.current_job import CurrentJob, current
from liteq._client.hooks import enter
from liteq._client.running_steps import allow_late_steps
from liteq._model.failure import causes_of, failure_of
from liteq._model.job import Outcome
from liteq._util.text import printable
from liteq._worker import forks
from liteq._worker.attempt import Attempt, CannotStart


def run_job(attempt: Attempt) -> Outcome:
    """Run a sync job. Nothing that it raises escapes."""
    if attempt.interruption:
        return attempt.stopped()
    attempt.begin()
    current.set(job := CurrentJob(attempt))
    value = None
    try:
        if hooks := attempt.core.hooks.around_job:
            with ExitStack() as stack:
                for manager in (hook(job) for hook in hooks):
                    if hasattr(manager, "__enter__") or not hasattr(manager, "__aenter__"):
                        stack.enter_context(manager)
                value = _call(attempt)
        else:
            value = _call(attempt)
    except BaseException as error:
        attempt.end_if_forked(error)
        for pause in attempt.stop_signal.pauses(error) if attempt.stop_signal else ():
            time.sleep(pause)
        return attempt.outcome(error=error)
    return attempt.outcome(value)


async def acall_job(attempt: Attempt) -> Any:
    """Call an async job. The caller owns its cancellation, and asks for the outcome."""
    current.set(job := CurrentJob(attempt))
    if not (hooks := attempt.core.hooks.around_job):
        return await _acall(attempt)
    async with AsyncExitStack() as stack:
        for hook in hooks:
            await enter(stack, hook(job))
        return await _acall(attempt)


def _call(attempt: Attempt) -> Any:
    args, kwargs = attempt.arguments()
    try:
        value = attempt.definition.fn(*args, **kwargs)  # type: ignore[misc]
        if type(value) is CoroutineType:  # An `async def` behind a plain decorator.
            value = _run_on_new_loop(value, attempt)
        if attempt.told:
            raise attempt.stop_error()  # So that a hook rolls back the unfinished work.
    except BaseException as error:
        _note_failure(attempt)
        if attempt.steps and not forks.is_child_of(attempt):
            attempt.steps.running.wait_for_threads()
        if not _leaves_to_wait(attempt, error):
            raise
        return None
    return value


async def _acall(attempt: Attempt) -> Any:
    args, kwargs = attempt.arguments()
    try:
        value = await attempt.definition.fn(*args, **kwargs)  # type: ignore[misc]
        if attempt.told:
            raise attempt.stop_error()
    except BaseException as error:
        if not isinstance(error, GeneratorExit):  # Its loop is gone.
            await _await_steps(attempt)
        if not _leaves_to_wait(attempt, error):
            raise
        return None
    return value


def _leaves_to_wait(attempt: Attempt, error: BaseException) -> bool:
    """Did the job exit in order to wait? Then `error` is dropped, and hooks see a success."""
    if not (attempt.steps and attempt.steps.history.waiting) or attempt.steps.history.misuse:
        return False
    if (
        attempt.told
        or isinstance(error, GeneratorExit | KeyboardInterrupt)
        or forks.is_child_of(attempt)
    ):
        return False
    attempt.steps.confirm_wait()
    if others := [cause for cause in causes_of(error) if isinstance(cause, Exception)]:
        what = "waits, although it went on to raise: %s"
        attempt.report(logging.WARNING, what, printable(str(failure_of(others[0]))), error=error)
    return True


def _note_failure(attempt: Attempt) -> None:
    attempt.failed, attempt.cut_short = True, attempt.told
    allow_late_steps()


async def _await_steps(attempt: Attempt) -> None:
    """A failed job's other steps, as in a `gather`, must end first, or a retry repeats them."""
    _note_failure(attempt)
    if attempt.steps and not forks.is_child_of(attempt):
        await attempt.steps.running.await_calls()


def _run_on_new_loop(coroutine: "CoroutineType[Any, Any, Any]", attempt: Attempt) -> Any:
    runner = asyncio.Runner()
    try:
        runner.get_loop()
    except OSError as error:
        coroutine.close()
        raise CannotStart(f"no event loop could be made for it ({error})") from error
    try:
        return runner.run(coroutine)
    except Exception:
        runner.run(_await_steps(attempt))  # Before closing the loop cancels what is left on it.
        raise
    finally:
        runner.close()
