"""Which gate a job belongs at, when its producer or another worker may have had other code."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from liteq._client.core import Core
from liteq._client.definition import Definition
from liteq._client.task_gates import TaskGates
from liteq._model.gates import GatedJob, Gating
from liteq._model.job import Claim
from liteq._model.stored import Declaration, Rule


def limit_digests(core: Core) -> dict[str, str]:
    """For each name of each task with gates, a text that workers share if those are the same."""
    definitions = dict(core.definitions).items()
    return {name: d.gates.digest for name, d in definitions if d.gates}


def key_checksums(core: Core) -> dict[str, str | None]:
    """For each task whose gates have keys, a text that changes with the key functions."""
    gated = {d.name: d.gates for d in dict(core.definitions).values() if d.gates}
    return {task: gates.key_checksum for task, gates in gated.items() if gates.key_checksum != ""}


@dataclass(frozen=True)
class KeyCheck:
    """A gating that only the key function can decide. `run` is not for the store thread."""

    definition: Definition
    gates: TaskGates
    job: Claim | GatedJob
    payload: Callable[[], bytes | str]
    kept: Gating | None  # With the job's stored key, if it has been given one.

    def run(self, core: Core) -> Gating:
        """The stored key stands if the function fails here, or gives another key each time."""
        try:
            with core.around_key_function():
                found = self._compute()
                if self.kept in (None, found) or found == self._compute():
                    return found
        except BaseException:
            if self.kept is None:
                raise
        return self.kept or found

    def _compute(self) -> Gating:
        call = self.definition.signature.decode_call(self.payload())
        return self.gates.of(call, self.job.queue, self.job.priority)


class Router:
    """Owns which limits this worker may change. For each task, the newest worker decides."""

    def __init__(self) -> None:
        self.outranked: frozenset[str] = frozenset()  # A newer worker limits these differently.
        self.last_old_job: float = math.inf  # Later jobs were enqueued after the last deploy.
        self.last_old_key: Mapping[str, int] = {}  # By task: its key function has changed since.

    def rank(self, ours: Mapping[str, str], newer: list[Declaration]) -> None:
        self.outranked = frozenset(
            task
            for peer in newer
            for task in peer.tasks
            if peer.limits is None or peer.limits.get(task) != ours.get(task)
        )

    def gating(
        self,
        definition: Definition,
        job: Claim | GatedJob,
        rule: Rule | None,
        payload: Callable[[], bytes | str],
        *,
        check_key: bool = True,
        of_a_schedule: bool = False,
    ) -> Gating | KeyCheck:
        """The gate and rule that a job should have. It calls none of the application's code."""
        stored, gates = (job.gate, rule), definition.gates
        if job.gate and job.task in self.outranked:
            return stored
        if gates is None:
            # On a new job, a limit that is unknown here comes from a producer that is ahead of us.
            return (None, None) if job.id <= self.last_old_job else stored
        kept, certain = gates.carried_over(stored)
        is_old = check_key and job.id <= self.last_old_key.get(definition.name, 0)
        # A schedule's keys and numbers were worked out once, perhaps long before this tick.
        if of_a_schedule and gates.follows_from_arguments:
            certain = False
        if kept is None or not certain or (is_old and gates.reads_arguments):
            return KeyCheck(definition, gates, job, payload, kept)
        return kept
