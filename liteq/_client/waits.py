"""Sleeping, receiving and gathering. Each returns its stored answer, or ends the run to wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from liteq._client.info import as_datetime
from liteq._client.running_steps import is_inside_step
from liteq._client.steps import Steps
from liteq._codec.signals import decode_signal
from liteq._errors import ArgumentError, ConfigError, SignalTimeout
from liteq._model.waits import Deadline, Kind, WaitKey, WaitRow
from liteq._store import callers
from liteq._util.checks import Duration, instant, label, seconds
from liteq._util.threads import off_loop

T = TypeVar("T")

# None while a wait lasts. Then a function that gives its value to the job, or raises its error.
Answer = Callable[[], T] | None
# The part of a wait that uses the store. It is given the wait's record, if there is one.
Look = Callable[[Steps, WaitKey, WaitRow | None], Answer[T]]


def wait(steps: Steps, kind: Kind, name: str, go: Look[T]) -> T:
    with _entering(steps, kind, name) as key:
        return _leave_or_pass(steps, key, _look(steps, key, go))


async def await_(steps: Steps, kind: Kind, name: str, go: Look[T]) -> T:
    import anyio.lowlevel

    with _entering(steps, kind, name) as key:
        await anyio.lowlevel.checkpoint()  # So that two at once are refused in a replay too.
        stored, look = steps.history.stored.get(key), partial(_look, steps, key, go)
        if stored and stored.ended_at is not None and kind != "gather":
            return _leave_or_pass(steps, key, look())
        # If this is cancelled, the next wait of its name finds whatever the thread has stored.
        in_djangos_thread = callers.call_in_waiting_thread(look)
        answer = await off_loop(in_djangos_thread.result if in_djangos_thread else look)
        return _leave_or_pass(steps, key, answer)


@contextmanager
def _entering(steps: Steps, kind: Kind, name: str) -> Iterator[WaitKey]:
    history, name = steps.history, label(name, kind)
    if is_inside_step():
        raise ConfigError(
            f"{kind}({name!r}) was called inside a step, which would run again after the wait. "
            "Call it from the job itself, between steps."
        )
    steps.require_running(f"{kind}({name!r})")
    key = WaitKey(kind, name, history.passed.get((kind, name), 0))
    if (other := history.entered.setdefault(None, key)) is not key:
        history.misuse = ConfigError(
            f"{kind}({name!r}) was called during {other.kind}({other.name!r}), and a job waits for "
            "one thing at a time. Call them in turn, or gather a child for each."
        )
        raise history.misuse
    try:
        yield key
    finally:
        history.entered.clear()


def _look(steps: Steps, key: WaitKey, go: Look[T]) -> Answer[T]:
    steps.load()
    if (stored := steps.history.stored.get(key)) is None:
        steps.admit_new(key.kind, key.name)
    if (answer := go(steps, key, stored)) is None:
        steps.history.left_a_transaction = steps.in_transaction(key.name)
    return answer


def _leave_or_pass(steps: Steps, key: WaitKey, answer: Answer[T]) -> T:
    if answer is None:
        raise steps.history.leave(key)
    steps.history.passed[key.kind, key.name] = key.number + 1
    return answer()


def note(steps: Steps, record: WaitRow | None) -> WaitRow:
    """Add a stored wait to the history. The store gives None if the claim was lost."""
    if record is None:
        raise steps.claim_lost()
    steps.history.add([record])
    return record


def _reach(steps: Steps, key: WaitKey, stored: WaitRow | None, deadline: Deadline) -> WaitRow:
    if stored and stored.ended_at is not None:
        return stored
    claim = steps.claim
    return note(steps, steps.core.store.waits.reach(claim.id, claim.token, key, deadline))


def _deadline(time: Duration | datetime, option: str) -> Deadline:
    if isinstance(time, datetime):
        return Deadline(at=instant(time, option))
    return Deadline(delay=seconds(time, option))


def sleeping(time: Duration | datetime) -> Look[None]:
    deadline = _deadline(time, "time")

    def sleep(steps: Steps, key: WaitKey, stored: WaitRow | None) -> Answer[None]:
        return None if _reach(steps, key, stored, deadline).ended_at is None else lambda: None

    return sleep


def receiving(timeout: Duration | datetime | None, wanted: Any) -> Look[Any]:
    deadline = Deadline() if timeout is None else _deadline(timeout, "timeout")

    def receive(steps: Steps, key: WaitKey, stored: WaitRow | None) -> Answer[Any]:
        if stored and stored.ended_at is None and _has_value_that_fits(stored, wanted):
            claim = steps.claim
            stored = note(steps, steps.core.store.waits.accept(claim.id, claim.token, key))
        record = _reach(steps, key, stored, deadline)
        return None if record.ended_at is None else partial(_received, steps, record, wanted)

    return receive


def _has_value_that_fits(reopened: WaitRow, wanted: Any) -> bool:
    """Does the signal that killed the job fit `type=` now? Its code may have been mended."""
    if reopened.result is None:
        return False
    try:
        decode_signal(reopened.name, reopened.result, wanted)
    except ArgumentError:
        return False
    return True


def _received(steps: Steps, record: WaitRow, wanted: Any) -> Any:
    if not record.timed_out:
        try:
            return decode_signal(record.name, record.result, wanted)
        except ArgumentError as misfit:
            misfit.args = (f"{misfit} If the job dies of this, retry it before you send again.",)
            steps.history.reopening_errors.append((misfit, record.key))
            raise
    until = as_datetime(record.until or 0.0).isoformat(timespec="seconds")
    error = SignalTimeout(f"No signal {record.name!r} came for job {steps.claim.id} by {until}.")
    steps.history.final_errors.append(error)
    raise error
