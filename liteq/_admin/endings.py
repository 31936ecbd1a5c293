"""How a finished job ended, and what it would take to run it again."""

from collections.abc import Iterator

from liteq._admin.remedies import Action, Reason, Remedies, reason
from liteq._admin.words import counted
from liteq._client.info import info_of
from liteq._client.steps import START_AFRESH
from liteq._model.job import State
from liteq._model.reports import Effect, JobRow
from liteq._store.store import Store

_NAMED = 3


def ending(store: Store, remedies: Remedies, state: State, job: JobRow) -> list[Reason]:
    if state == "done":
        return [reason("done", "It has succeeded.")]
    effect = store.reports.effect("retry", [job.id])
    obstacles = list(_obstacles(remedies, job, effect))
    # A retry is offered only where it would not lead back here.
    actions = [] if obstacles else _retries(remedies, job, effect)
    error = info_of(state, job).error or "no error was recorded"
    if actions and START_AFRESH in error:
        actions.append(remedies.retry_afresh(job.id))
    if state == "dead":
        text = f"It is dead after {counted(job.attempts, 'attempt')}: {error}"
        return [reason("dead", text, *actions, advice="Mend the cause first."), *obstacles]
    text = f"It did not finish: {error.removeprefix('JobCancelled: ')}."
    return [reason("cancelled", text, *actions), *obstacles]


def _retries(remedies: Remedies, job: JobRow, effect: Effect) -> list[Action]:
    if effect.parents:
        # The oldest has no such parent of its own, and so is where the trouble began.
        first = remedies.show(effect.parents[0])
        return [remedies.retry_with_parents(job.id, len(effect.parents)), first]
    if effect.dependants:
        together = remedies.retry_with_dependants(job.id, len(effect.dependants))
        return [together, remedies.retry(job.id)]
    return [remedies.retry(job.id)]


def _obstacles(remedies: Remedies, job: JobRow, effect: Effect) -> Iterator[Reason]:
    for parent in effect.lost_parents[:_NAMED]:
        text = f"It cannot run again, because job {parent}, on which it depends, has been deleted."
        yield reason("parent", text, advice="Enqueue a new job in its place.")
    for refused, holder in sorted(effect.key_holders.items())[:_NAMED]:
        subject = "It" if refused == job.id else f"Job {refused}, on which it depends,"
        yield reason(
            "key",
            f"{subject} cannot run again while job {holder} has its unique key.",
            *(remedies.show(holder), remedies.cancel(holder)),
            advice="Wait for that job, or cancel it. Then this one can be retried.",
        )
