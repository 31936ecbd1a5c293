"""One attempt at a job, and the one place that judges how it ended."""

import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic
from typing import Any

from msgspec import Struct

from liteq._client.core import Core
from liteq._client.current_job import Interruption
from liteq._client.definition import DEFAULT_RETRIES, Definition
from liteq._client.history import History, Waiting
from liteq._client.info import UNSTORED_RESULT
from liteq._client.retry import DEFAULT_BACKOFF
from liteq._client.steps import Steps
from liteq._errors import Abort, ConfigError, JobCancelled, JobTimeout, Snooze, UnreadableJob
from liteq._model.failure import causes_of, failure_of
from liteq._model.job import Claim, Outcome, Progress, Verdict
from liteq._model.stored import Extras, Failure
from liteq._util.checks import seconds
from liteq._util.text import escape_traceback, printable
from liteq._worker import forks
from liteq._worker.stop_signal import StopSignal

log = logging.getLogger("liteq.job")
log.addFilter(escape_traceback)

_SHORTAGE_WAIT = 1.0
_DOUBTFUL_SUCCESS = (
    "returned during a stop, and counts as done. If it ran a program, the stop's signal may have "
    "ended that early. A job that checks its program's status, as with check=True, runs again"
)


class CannotStart(Exception):
    """The worker lacks what it takes to start a job, such as a thread, a process or a file."""


class Attempt(Struct, eq=False, weakref=True):
    """Owns all that a worker knows of one claim, from the claim to its `outcome`."""

    # A Struct, because one is made for every job and a Python constructor is slower.
    core: Core
    claim: Claim
    definition: Definition
    extras: Extras
    timeout: float | None = None
    began: float = 0.0
    deadline: float = math.inf
    interruption: Interruption | None = None
    told: bool = False  # The job's code has learnt that it should stop.
    progress: Progress | None = None
    steps: Steps | None = None
    stop_signal: StopSignal | None = None
    failed: bool = False  # Its function has raised, so what it left running begins no more steps.
    threads_left: tuple[Future[Any], ...] = ()  # to_thread calls that outlived its cancellation.
    on_unconfirmed_step: Callable[[str], None] | None = None  # For a child to tell its worker.
    cut_short: bool = False  # Its function ended after learning that it should stop.

    @property
    def id(self) -> int:
        return self.claim.id

    @property
    def key(self) -> tuple[int, int]:
        return self.claim.id, self.claim.token

    @property
    def item_ids(self) -> list[int]:
        return [self.claim.id]

    @property
    def should_stop(self) -> bool:
        return self.interruption is not None or monotonic() > self.deadline

    @property
    def given_up(self) -> bool:
        return self.interruption in ("cancel", "lost")

    @property
    def on_loop(self) -> bool:
        return self.definition.is_async and not self.definition.in_child_process

    @property
    def stoppable(self) -> bool:
        """A task can be cancelled and a process killed. A thread can only be asked."""
        return self.definition.is_async or self.definition.in_child_process

    @property
    def retries(self) -> int:
        chosen = self.definition.retries if self.extras.retries is None else self.extras.retries
        return DEFAULT_RETRIES if chosen is None else chosen

    @property
    def is_last(self) -> bool:
        return self.claim.failures >= self.retries

    def begin(self) -> None:
        self.began = monotonic()
        if self.timeout is not None:
            self.deadline = self.began + self.timeout

    def arguments(self) -> tuple[Sequence[Any], dict[str, Any]]:
        return self.definition.signature.decode_call(self.claim.payload)

    def end_if_forked(self, error: BaseException) -> None:
        if forks.is_child_of(self):
            forks.exit_child(error)

    def outcome(self, value: object = None, error: BaseException | None = None) -> Outcome:
        """What becomes of the job, now that it has returned `value` or raised `error`."""
        if self.steps and (dead := self._ended_by_a_step(error)):
            return dead
        if self.steps and (waiting := self._ended_by_a_wait(self.steps.history, error)):
            return waiting
        if error is None and not self.cut_short:
            return self._succeeded(value)
        if self.interruption:
            return self.stopped()
        if error is None:  # A hook swallowed it.
            return self._failed(self.stop_error())
        if isinstance(error, CannotStart):
            self.report(logging.ERROR, "is handed back: %s", printable(str(error)))
            return self.ending("released" if self.began else "declined", delay=_SHORTAGE_WAIT)
        if self.stop_signal and self.stop_signal.explains(error):
            said = printable(str(failure_of(error)))
            self.report(logging.WARNING, "is handed back, as the stop ended its program: %s", said)
            return self.ending("released")
        return self._failed(error)

    def stopped(self, cancellation: BaseException | None = None) -> Outcome:
        """The outcome of a job that the worker has cancelled or killed, or kept from starting."""
        if self.steps and (dead := self._ended_by_a_step(cancellation or self.stop_error())):
            return dead
        if self.interruption == "cancel":
            self.report(logging.INFO, "is cancelled")
            return self.ending("cancelled")
        if self.interruption:
            self.report(logging.INFO, "is handed back")
            return self.ending("released" if self.began else "declined")
        error = self.stop_error()
        error.__cause__ = cancellation  # Its traceback shows where the job was waiting.
        return self._failed(error)

    def crashed(self, how: str, *, final: bool) -> Outcome:
        """The outcome of a job whose child process has died."""
        if self.interruption:
            return self.stopped()
        message = f"the job's process {how} (crash {self.claim.crashes + 1})"
        if self.steps and (dead := self._ended_by_a_step(ChildProcessError(message))):
            return dead
        self.report(logging.ERROR, "crashed: its process %s", how)
        outcome = self.ending("crashed", Failure("ProcessCrashed", message))
        outcome.final = final
        return outcome

    def inherit_steps(self, unconfirmed: Sequence[str]) -> None:
        """Take over, from a child process that has died, the steps that it may have left undone."""
        if unconfirmed:
            self.steps = Steps(self)
            self.steps.unconfirmed = dict.fromkeys(unconfirmed)

    def ending(
        self, verdict: Verdict, failure: Failure | None = None, delay: float = 0.0
    ) -> Outcome:
        outcome = Outcome(*self.key, verdict, duration=self._duration, delay=delay)
        outcome.failure, outcome.progress = failure, self.progress
        return outcome

    def drop_payload(self) -> None:
        """Drop what is large. A task or timer that the job left behind keeps its context alive."""
        self.claim.payload, self.steps = "", None

    def _ended_by_a_step(self, error: BaseException | None) -> Outcome | None:
        """However the job ended, it is dead if another attempt could repeat one of its steps."""
        self.end_if_forked(error or SystemExit())
        if self.steps is None or self.given_up:
            return None
        fatal = self.steps.fatal_error(error)
        return self._failed(fatal) if fatal else None

    def _ended_by_a_wait(self, history: History, error: BaseException | None) -> Outcome | None:
        if not (wait := history.waiting) or self.cut_short:
            return None
        if history.misuse:
            return self._failed(history.misuse)
        if error is not None and not all(isinstance(e, Waiting) for e in causes_of(error)):
            return None  # A hook has failed, as one that commits may.
        self.report(logging.INFO, "waits in %s(%r)", wait.kind, wait.name)
        outcome = self.ending("waiting")
        outcome.wait = wait
        return outcome

    def _succeeded(self, value: object) -> Outcome:
        if forks.forkers:
            self.end_if_forked(SystemExit())
        claim, config, keep = self.claim, self.core.config, self.definition.keep
        keep = config.keep if keep is None else keep
        outcome = Outcome(claim.id, claim.token, "done", None, keep, True, monotonic() - self.began)
        if not claim.plain or self.steps:
            rule = self.extras.rule
            outcome.result_only = bool(keep) and not (rule and rule.has_rate)
        if self.progress:
            outcome.progress, outcome.result_only = self.progress, False
        if value is not None and (keep or self.extras.gathered_by):
            try:
                outcome.result = self.definition.signature.encode_result(value, config.max_payload)
            except BaseException as error:
                # The work is done, and to repeat it would not make the result any more storable.
                reason = f"its result could not be stored: {failure_of(error).message}"
                outcome.failure, outcome.result_only = Failure(UNSTORED_RESULT, reason), False
                self.report(logging.ERROR, "succeeded, but %s", printable(reason))
        if (stop := self.stop_signal) and stop.stopping() and stop.a_program_ended():
            self.report(logging.WARNING, _DOUBTFUL_SUCCESS)
        if log.isEnabledFor(logging.INFO) and self.interruption in (None, "shutdown"):
            self.report(logging.INFO, "is done")
        return outcome

    def _failed(self, error: BaseException) -> Outcome:
        causes = causes_of(error)
        try:
            snooze = max(map(_snooze_of, causes))
        except ConfigError as refusal:
            return self._failed(refusal)
        if isinstance(causes[0], Snooze):
            self.report(logging.INFO, "snoozes for %g s", snooze)
            return self.ending("snoozed", delay=snooze)
        failure = failure_of(error)
        said = printable(str(failure))
        history = self.steps and self.steps.history
        is_final = history and history.is_final(causes[0])
        if is_final or (wait := self._wait_before_retry(causes[0])) is None:
            self.report(logging.ERROR, "is dead: %s", said, error=error)
            outcome = self.ending("dead", failure)
            outcome.wait = history.wait_to_reopen(causes[0]) if history else None
            return outcome
        wait = max(wait, snooze)
        what = f"failed, and runs again in {'%.3g' if wait < 100 else '%.0f'} s: %s"
        self.report(logging.WARNING, what, wait, said, error=error)
        return self.ending("retry", failure, wait)

    def _wait_before_retry(self, error: BaseException) -> float | None:
        failures = self.claim.failures + 1
        if failures > self.retries or isinstance(error, Abort | UnreadableJob):
            return None
        return self._backoff(failures, error)

    def _backoff(self, failures: int, error: BaseException) -> float | None:
        try:
            wait = self.definition.backoff(failures, error)
            return None if wait is None else seconds(wait, "backoff")
        except BaseException as mistake:
            what = "has a broken backoff, so the default is used"
            self.report(logging.ERROR, what, error=mistake)
            return seconds(DEFAULT_BACKOFF(failures, error), "backoff")

    def stop_error(self) -> Exception:
        if self.interruption:
            return JobCancelled(f"Job {self.id} was told to stop, and ended early.")
        return JobTimeout(f"the job was stopped at its timeout of {self.timeout:g} s")

    @property
    def _duration(self) -> float:
        return monotonic() - self.began if self.began else 0.0

    def report(
        self, level: int, what: str, *args: object, error: BaseException | None = None
    ) -> None:
        claim, task, duration = self.claim, self.definition.name, self._duration
        facts = {"task": task, "job_id": claim.id, "attempt": claim.attempt, "duration": duration}
        message = f"Job %d (%s, attempt %d, %.3f s) {what}"
        args = (claim.id, task, claim.attempt, duration, *args)
        # A handler's failure, as on an exception whose attributes raise, must not cost the outcome.
        with suppress(BaseException):
            log.log(level, message, *args, exc_info=error, extra=facts)


def _snooze_of(error: BaseException) -> float:
    if not isinstance(error, Snooze):
        return 0.0
    return seconds(getattr(error, "seconds", None), "Snooze's seconds")
