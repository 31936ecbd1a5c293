"""Deciding whether a claimed job may start."""

import logging

import msgspec

from liteq._client.core import Core
from liteq._errors import UnreadableJob
from liteq._model.gates import Gating
from liteq._model.job import Claim, Outcome, Route
from liteq._model.stored import NO_EXTRAS, Extras
from liteq._worker import late_keys
from liteq._worker.attempt import Attempt
from liteq._worker.late_keys import UniqueCheck
from liteq._worker.routing import KeyCheck, Router

_read_extras = msgspec.json.Decoder(Extras).decode
_ALONE = Router()  # For a worker that has no peers.

Check = KeyCheck | UniqueCheck  # What only the application's code can decide.


def admit(core: Core, claim: Claim, router: Router = _ALONE) -> tuple[Attempt, Outcome | None]:
    """The job, and the outcome that it gets without running, if it must not run."""
    attempt, found = screen(core, claim, router)
    return attempt, check_key(attempt, found) if isinstance(found, Check) else found


def screen(core: Core, claim: Claim, router: Router) -> tuple[Attempt, Outcome | Check | None]:
    """As much of `admit` as needs none of the application's code."""
    definition = core.definitions[claim.task]
    try:
        extras = NO_EXTRAS if claim.extras is None else _read_extras(claim.extras)
        if claim.waited < 0:  # The clock was set back.
            claim.waited = 0.0
        # Arithmetic shows up a number that has been overwritten with text.
        setbacks = claim.failures + claim.crashes + claim.expired
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError) as error:
        claim.failures, claim.crashes, claim.waited = 0, 0, 0.0
        attempt = Attempt(core, claim, definition, NO_EXTRAS)
        return attempt, attempt.outcome(error=UnreadableJob(f"the job's row is damaged: {error}"))
    attempt = Attempt(core, claim, definition, extras, extras.timeout or definition.timeout)
    if (definition.unique or extras.duplicate_of) and late_keys.is_needed(attempt):
        return attempt, _refusal(attempt) or UniqueCheck(attempt)
    if setbacks or definition.gates or definition.pin:
        return attempt, _refuse_or_route(attempt, router)
    return attempt, None


def check_key(attempt: Attempt, check: Check) -> Outcome | None:
    try:
        if isinstance(check, UniqueCheck):
            return check.run()
        gating = check.run(attempt.core)
    except BaseException as error:  # The key function is the application's code.
        return attempt.outcome(error=error)
    return reroute(attempt, gating)


def reroute(attempt: Attempt, gating: Gating) -> Outcome | None:
    """A producer with other code, or none, may not have known the task's pin or limit."""
    claim, extras = attempt.claim, attempt.extras
    pin = claim.pin or attempt.definition.pin
    if pin == claim.pin and gating == (claim.gate, extras.rule):
        return None
    outcome = attempt.ending("declined")
    outcome.route = Route(pin, *gating)
    return outcome


def _refusal(attempt: Attempt) -> Outcome | None:
    claim = attempt.claim
    if claim.expired:
        # The store drops it, counting no attempt or start. The delay stops a new claim until then.
        return attempt.ending("declined", delay=1.0)
    if claim.failures > attempt.retries:
        attempt.report(logging.ERROR, "is dead: its task now allows fewer retries")
        return attempt.ending("dead")
    return None


def _refuse_or_route(attempt: Attempt, router: Router) -> Outcome | KeyCheck | None:
    if refusal := _refusal(attempt):
        return refusal
    claim, definition = attempt.claim, attempt.definition
    stored = claim.gate, attempt.extras.rule
    if not definition.gates:
        return reroute(attempt, stored)
    is_tick = attempt.extras.schedule is not None
    found = router.gating(
        definition, claim, stored[1], lambda: claim.payload, of_a_schedule=is_tick
    )
    return found if isinstance(found, KeyCheck) else reroute(attempt, found)
