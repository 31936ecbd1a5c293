"""The parts of a job that run once, and whose results later attempts replay."""

import inspect
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, cast

from liteq._client.core import Core
from liteq._client.definition import Definition
from liteq._client.history import History
from liteq._client.running_steps import RunningSteps, StepCall, is_inside_step
from liteq._codec import Signature
from liteq._errors import (
    Abort,
    ConfigError,
    JobCancelled,
    SchemaError,
    StoreError,
    StoreUnavailable,
)
from liteq._model.job import Claim
from liteq._model.waits import MOST_STEPS, ROLLED_BACK
from liteq._store import callers
from liteq._store.sql.steps import UNCOMMITTED, Result
from liteq._util.checks import label
from liteq._util.threads import off_loop

if TYPE_CHECKING:
    from anyio import Lock

P = ParamSpec("P")
T = TypeVar("T")

_OUTAGE_TIMEOUT = 60.0  # For how long a step that has run tries to store its result.
_RETRY_PAUSE = 0.25
_REMEDIES = (
    "Move the step outside the transaction or, if all that it does is write there, declare it "
    "part of the transaction: current_job().using(connection=…).step(…)."
)

# The remedy in the error of a history that does not fit. The dashboard offers it as a button.
START_AFRESH = "retry(forget_steps=True)"


class Stepping(Protocol):
    """The part of the worker's `Attempt` that steps need."""

    core: Core
    claim: Claim
    definition: Definition
    told: bool
    failed: bool
    on_unconfirmed_step: Callable[[str], None] | None

    @property
    def given_up(self) -> bool: ...

    def stop_error(self) -> Exception: ...


class Steps:
    """Owns one attempt's steps: the names that it has used, and the results that are stored."""

    def __init__(self, attempt: Stepping) -> None:
        self.core = attempt.core
        self.claim = attempt.claim
        self.running = RunningSteps()
        self.history = History()
        self._attempt = attempt
        self._task = attempt.definition.name
        is_first_run = attempt.claim.plain and attempt.claim.attempt == 1
        self._stored: dict[str, Result] | None = {} if is_first_run else None
        self.names: dict[str, Signature] = {}  # Plain steps that have begun.
        self.in_transactions: dict[str, float] = {}  # Steps of `using`, each with `Replay.stamp`.
        self.unconfirmed: dict[str, object] = {}  # Those that ran inside Django's atomic().
        self._fatal: str | None = None
        self.turns: dict[int, Lock] = {}  # By the id of a connection that async steps share.

    def step(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        refuse_async(name, fn)
        signature = self._take_name(name, fn)
        try:
            if name in (stored := self.load()):
                return cast(T, signature.decode_result(stored[name]))
            if self.history.stored:
                self.admit_new("step", name)
            connection = self._prepare(name)
            with self.running.call(is_async=False) as call:
                self.refuse_if_job_failed(call, name)
                value = fn(*args, **kwargs)
                self.refuse_if_cut_short(call)
                self._save(name, signature, value, connection)
        except BaseException:
            del self.names[name]
            raise
        return value

    async def astep(self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        import anyio

        signature = self._take_name(name, fn)
        try:
            if saving := self.running.saves.get(name):  # It ran, and its caller was cancelled.
                return signature.decode_result(await off_loop(saving.result))
            stored = await off_loop(self.load) if self._stored is None else self._stored
            if name in stored:
                return signature.decode_result(stored[name])
            if self.history.stored:
                self.admit_new("step", name)
            connection = await self._aprepare(name)
            with self.running.call(is_async=True) as call:
                self.refuse_if_job_failed(call, name)
                value = await acall(fn, args, kwargs)
                self.refuse_if_cut_short(call)
                # Begin the save before any await: asyncio's cancellation breaks through a shield.
                save = partial(self._save, name, signature, value)
                if connection is not None:
                    saving = callers.call_in_waiting_thread(partial(save, connection))
                saving = self.running.saves[name] = saving or self.running.begin_save(save)
            with anyio.CancelScope(shield=True):
                await off_loop(saving.result)
            del self.running.saves[name]
        except BaseException:
            del self.names[name]
            raise
        return value

    def refuse_if_job_failed(self, call: StepCall, name: str) -> None:
        """Call it once `call` is registered, so that an attempt that is ending cannot miss it."""
        if self._attempt.failed and not call.may_begin_late:
            if self.history.waiting:
                raise self.history.leave(self.history.waiting)
            raise JobCancelled(
                f"This run of job {self.claim.id} has failed, so step {name!r} does not begin."
            )

    def refuse_if_cut_short(self, call: StepCall) -> None:
        """Like a job, a step that knew of a stop is taken to have ended early."""
        if call.saw_cancelled or (self._attempt.told and call.was_cancelled):
            raise self._attempt.stop_error()

    def fatal_error(self, error: BaseException | None) -> Abort | None:
        """Why the job must go dead, whether its attempt returned or raised `error`.

        It reads the store only if a step ran inside Django's atomic().
        """
        self.running.wait_for_saves()
        if self._fatal is None and self.unconfirmed:
            try:
                self._confirm(list(self.unconfirmed))
            except Exception as failure:
                if error is not None:
                    self._fatal = (
                        f"Step {next(iter(self.unconfirmed))!r} ran inside a transaction, and "
                        f"whether that committed is not known ({failure}). {_REMEDIES}"
                    )
        if self._fatal is None:
            return None
        if isinstance(error, Abort) and error.args == (self._fatal,):
            return error
        fatal = Abort(self._fatal)
        fatal.__cause__ = error
        return fatal

    def abort(self, reason: str) -> Abort:
        """An error to raise. The job goes dead even if it catches the error."""
        self._fatal = self._fatal or reason
        return Abort(reason)

    def _confirm(self, names: list[str]) -> None:
        connection = self.unconfirmed[names[0]]
        if gone := self.core.store.steps.rolled_back(connection, self.claim.id, names):
            self._rolled_back(gone[0])

    def _rolled_back(self, name: str) -> Abort:
        return self.abort(
            f"Step {name!r} ran inside a transaction that was rolled back, which took its record "
            f"and perhaps not its effect, so a retry could repeat that. {_REMEDIES}"
        )

    def check(self, name: str, fn: Callable[..., Any]) -> Signature:
        label(name, "step")
        if not callable(fn):
            raise ConfigError(
                f"Step {name!r} was given {fn!r:.80}. Pass the function and its arguments, as in "
                f"step({name!r}, charge, order), and do not call it."
            )
        if name in self.unconfirmed and not (self._attempt.given_up or self.history.waiting):
            self._confirm([name])
        self.require_running(f"step {name!r}")
        return Signature(f"{self._task}, step {name}", fn)

    def require_running(self, what: str) -> None:
        if self._attempt.given_up:
            raise JobCancelled(f"Job {self.claim.id} was told to stop, so {what} does not begin.")
        if self._fatal:
            raise Abort(self._fatal)
        # A step that was under way beside the wait may finish, with the steps inside it.
        if self.history.waiting and not is_inside_step():
            raise self.history.leave(self.history.waiting)

    def admit_new(self, kind: str, name: str) -> None:
        """Refuse a step or a wait that is not stored, if it does not fit what is."""
        stored, history = self.load(), self.history
        others = [other for other in history.unreached(name) if other != kind]
        if name in stored and name not in self.names and name not in self.in_transactions:
            others.append("step")
        if others:
            raise self.misfit(f"{name!r} was a {others[0]}, and is now a {kind}")
        steps = len(self.names) - (kind == "step") + len(self.in_transactions)
        if max(len(stored), steps) + len(history.stored) >= MOST_STEPS:
            raise self.abort(
                f"Job {self.claim.id} has {MOST_STEPS:,} steps and waits, which is the most for a "
                "job that waits. Gather children that each do a part, or enqueue a new job to "
                "carry on."
            )

    def in_transaction(self, name: str) -> bool:
        return self.core.transaction_around_step(self._task, name) is not None

    def confirm_wait(self) -> None:
        """Abort the job if leaving to wait rolled back its atomic() block.

        A hook's block is still open here, and does not count.
        """
        wait = self.history.waiting
        if wait and self.history.left_a_transaction and not self.in_transaction(wait.name):
            self.abort(ROLLED_BACK(wait))

    def misfit(self, how: str) -> Abort:
        return self.abort(
            f"The history of job {self.claim.id} does not fit its code: {how}. If the code has "
            "changed, put it back and retry the job, or start afresh with "
            f"{START_AFRESH}. If not, compute what varies between runs in a step."
        )

    def _take_name(self, name: str, fn: Callable[..., Any]) -> Signature:
        """A step that fails must give its name back, so that the job may try it again."""
        signature = self.check(name, fn)
        # setdefault is atomic, and a job may run steps in threads of its own.
        if name in self.in_transactions or self.names.setdefault(name, signature) is not signature:
            raise self.named_twice(name)
        return signature

    def named_twice(self, name: str) -> ConfigError:
        return ConfigError(
            f"Job {self.claim.id} has two steps named {name!r}, and the second would get the "
            f'first one\'s result. Give each its own name, as in f"{name}-{{number}}".'
        )

    def claim_lost(self) -> JobCancelled:
        return JobCancelled(f"Job {self.claim.id} has passed to another worker, so this run ends.")

    def load(self) -> dict[str, Result]:
        if self._stored is None:
            store, prefix = self.core.store, UNCOMMITTED("")
            stored, waits = store.waits.history(self.claim.id)
            self.history.add(waits)
            if marks := [name for name in stored if name.startswith(prefix)]:
                store.steps.forget(self.claim.id, marks)  # So that an operator's retry runs.
                for name in (mark.removeprefix(prefix) for mark in marks):
                    if name not in stored:
                        raise self._rolled_back(name)
            self._stored = stored
        return self._stored

    def _prepare(self, name: str) -> object:
        """The connection whose transaction the step's record has to join, if there is one."""
        connection = self.core.transaction_around_step(self._task, name)
        if connection is None:
            self._require_write_lock(name)
        return connection

    async def _aprepare(self, name: str) -> object:
        if preparing := callers.call_in_waiting_thread(partial(self._prepare, name)):
            return await off_loop(preparing.result)
        if self.core.store.database.shares_file():
            await off_loop(self._require_write_lock, name)
        return None

    def _require_write_lock(self, name: str) -> None:
        """Fail before the step has its effect, if the job's own transaction blocks the record."""
        store = self.core.store
        if not store.database.shares_file():
            return
        try:
            still_ours = store.steps.keep_claim(self.claim.id, self.claim.token)
        except StoreUnavailable as error:
            raise self.abort(
                f"Step {name!r} did not begin: {store.name} stayed locked, as it does while the "
                f"job's own transaction is open. {_REMEDIES}"
            ) from error
        if not still_ours:
            raise self.claim_lost()

    def encode(self, name: str, signature: Signature, value: object) -> str | None:
        try:
            return signature.encode_result(value, self.core.config.max_payload)
        except Exception as error:
            # Each retry would repeat the step's effect, and fail here again.
            reason = f"Step {name!r} ran, but its result cannot be stored. {error}"
            raise self.abort(reason) from error

    def _save(
        self, name: str, signature: Signature, value: object, connection: object = None
    ) -> str | None:
        claim, result = self.claim, self.encode(name, signature, value)
        try:
            if connection is None:
                still_ours = self._save_through_outage(name, result)
            else:
                store = self.core.store
                if self._attempt.on_unconfirmed_step:
                    self._attempt.on_unconfirmed_step(name)
                still_ours = store.steps.save_in(connection, claim.id, claim.token, name, result)
                self.unconfirmed[name] = connection
        except Exception as error:
            raise self.abort(
                f"Step {name!r} ran, but could not be recorded, so a retry would repeat it: "
                f"{error} Was a transaction of the job's own open? {_REMEDIES}"
            ) from error
        if not still_ours:
            raise self.claim_lost()
        return result

    def _save_through_outage(self, name: str, result: str | None) -> bool:
        store, claim = self.core.store, self.claim
        # On a caller's thread, the store may be using that caller's connection.
        save = store.steps.save_with_others if self.core.owns_threads else store.steps.save
        give_up_at = time.monotonic() + _OUTAGE_TIMEOUT
        while True:
            try:
                return save(claim.id, claim.token, name, result)
            except StoreError as error:
                # Space may be freed and a lock let go, unless the lock is this very job's.
                is_own_lock = isinstance(error, StoreUnavailable) and store.database.shares_file()
                is_hopeless = is_own_lock or isinstance(error, SchemaError)
                if is_hopeless or self._attempt.given_up or time.monotonic() > give_up_at:
                    raise
            time.sleep(_RETRY_PAUSE)


def refuse_async(name: str, fn: Callable[..., Any]) -> None:
    if inspect.iscoroutinefunction(fn):
        raise ConfigError(f"Step {name!r} is async. Use `await current_job().astep(…)`.")


async def acall(fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    value = fn(*args, **kwargs)
    return await value if inspect.isawaitable(value) else value
