"""Asking `fair=` gates for more ready jobs, in place of those that a claim has taken."""

from collections import Counter
from collections.abc import Sequence
from math import ceil

from liteq._model.gates import is_fair
from liteq._model.job import Claim, Outcome
from liteq._store.lanes import ClaimRequest

_SHORT = 0.5  # Seconds. Only shorter jobs lose much by waiting for their gate to refill.
_MOST_SPARE = 8


def depths(
    request: ClaimRequest, outcomes: Sequence[Outcome], claims: Sequence[Claim]
) -> dict[str, int]:
    """For each such gate, how many slots it should now keep jobs ready for.

    The next claim's work is divided evenly among the keys that this one met. No more than that is
    made ready, since a new key would have to wait behind it.
    """
    tasks = {claim.gate: claim.task for claim in claims}
    if not (fair := [line for line in tasks if line and is_fair(line.rpartition("\n")[2])]):
        return {}
    # A claim reaches ahead for the sake of quick tasks. A slow one's jobs would only pile up.
    quick = {line for line in fair if request.ahead and tasks[line] in request.quick}
    # A claim at most doubles, so refill at most twice what it took from these gates.
    ahead = min(request.ahead, 2 * sum(claim.gate in quick for claim in claims))
    starting = _slots_to_fill(request, outcomes, claims)
    return {
        line: max(1, ceil((request.room + ahead if line in quick else starting) / len(fair)))
        for line in fair
    }


def _slots_to_fill(
    request: ClaimRequest, outcomes: Sequence[Outcome], claims: Sequence[Claim]
) -> int:
    """The slots that this claim left empty, and those that will soon be."""
    sizes = {task: batching.size for task, batching in request.batches.items()}
    tasks = Counter(claim.task for claim in claims)
    taken = sum(ceil(count / sizes.get(task, 1)) for task, count in tasks.items())
    short = min(request.room, sum(outcome.duration < _SHORT for outcome in outcomes))
    return max(0, request.room - taken) + min(4 * short, _MOST_SPARE)
