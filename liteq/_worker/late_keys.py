"""A unique task's jobs from producers that know it only by name, and so gave them no key."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from liteq._client.new_job import fill, template
from liteq._errors import StoreError
from liteq._model.inbox import UnkeyedJob
from liteq._model.job import Outcome
from liteq._model.stored import NewJob
from liteq._worker.attempt import Attempt, CannotStart

_LONGEST_SEARCH = 0.5  # Other claims wait behind it.
_LOCKED_WAIT = 0.25
_NO_LIMIT = 2**62  # On the payload's size, which the job's producer has already checked.


def is_needed(attempt: Attempt) -> bool:
    lacks_key = attempt.definition.unique and not attempt.claim.has_unique_key
    return bool(lacks_key or attempt.extras.duplicate_of)


@dataclass(frozen=True)
class UniqueCheck:
    """Gives a claimed job the unique key that it lacks, or ends it as a duplicate.

    Either way, this claim never starts. `run` is not for the store thread.
    """

    attempt: Attempt
    kept = None  # Unlike a `KeyCheck`, it has no stored answer to fall back on.

    def run(self) -> Outcome:
        try:
            if holder := self.attempt.extras.duplicate_of:
                return self._share_result(holder)
            self._give_keys()
        except StoreError as error:
            raise CannotStart(str(error)) from error
        # Giving the key ended our claim, so this outcome counts only if a lock prevented that.
        return self.attempt.ending("declined", delay=_LOCKED_WAIT)

    def _share_result(self, holder: int) -> Outcome:
        attempt = self.attempt
        outcome, keep = attempt.ending("done"), attempt.definition.keep
        outcome.keep = attempt.core.config.keep if keep is None else keep
        outcome.result = attempt.core.store.inbox.result_of(holder)
        attempt.report(logging.INFO, "is done, as a duplicate of job %d", holder)
        return outcome

    def _give_keys(self) -> None:
        core, claim, definition = self.attempt.core, self.attempt.claim, self.attempt.definition
        with core.around_key_function():
            inbox = core.store.inbox
            own = UnkeyedJob(claim.id, claim.queue, claim.priority, claim.payload)
            jobs, until = {claim.id: self._as_enqueued(own)}, monotonic() + _LONGEST_SEARCH
            for other in inbox.unkeyed_jobs((definition.name, *definition.aliases), claim.id):
                if monotonic() > until:
                    break
                if other.id != claim.id:
                    with suppress(Exception):  # It fails by itself, when it is claimed.
                        jobs[other.id] = self._as_enqueued(other)
            inbox.give_keys(jobs, claim.id)

    def _as_enqueued(self, job: UnkeyedJob) -> NewJob:
        definition, keep = self.attempt.definition, self.attempt.core.config.keep
        blank = template(definition, {"queue": job.queue, "priority": job.priority}, keep)
        args, kwargs = definition.signature.decode_call(job.payload)
        return fill(blank, definition, tuple(args), kwargs, _NO_LIMIT)
