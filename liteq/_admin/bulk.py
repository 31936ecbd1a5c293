"""Retrying, cancelling and purging: jobs are chosen once, then changed in short transactions."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from liteq._admin.words import counted
from liteq._errors import ConfigError
from liteq._model.job import State
from liteq._model.reports import Effect, JobFilter
from liteq._store.sql.bulk import Action as Action
from liteq._store.store import Store

PAST: dict[Action, str] = {"retry": "Retried", "cancel": "Cancelled", "purge": "Purged"}
STATES_FOR: dict[Action, tuple[State, ...]] = {
    "retry": ("dead", "cancelled", "waiting"),
    "cancel": ("waiting", "ready", "running"),
    "purge": ("done", "dead", "cancelled"),
}
_WHY_SKIPPED: dict[Action, str] = {
    "retry": "only a dead, cancelled or delayed job can be retried, while its unique key is free",
    "cancel": "a finished job cannot be cancelled",
    "purge": "only a finished job that no other job depends on can be purged",
}

_CHUNK = 500


@dataclass(frozen=True)
class Changes:
    changed: int
    skipped: list[int]  # Chosen, but missing, in another state by now, or refused by the store.
    cascade: int = 0  # Dependants that are cancelled with these, or children that are retried.


def scopes(action: Action, where: JobFilter) -> list[JobFilter]:
    """The filter, narrowed to what the action is for. No job is in two of the results."""
    allowed = STATES_FOR[action]
    if where == JobFilter():
        raise ConfigError(f"Say which jobs to {action}: give ids, or a filter such as a state.")
    if wrong := [state for state in where.states if state not in allowed]:
        raise ConfigError(
            f"Cannot {action} jobs that are {wrong[0]}. Choose from: {', '.join(allowed)}."
        )
    if where.error is not None and "dead" not in allowed:
        raise ConfigError(f"An error selects dead jobs, which are past {action}ling. Purge them.")
    if where.states:
        return [replace(where, state=state) for state in where.states]
    if where.ids is not None:
        return [where]
    # To revive cancelled jobs, or to hurry delayed ones, takes naming their state.
    return [
        replace(where, state=state) for state in (allowed[:1] if action == "retry" else allowed)
    ]


def is_offered(action: Action, where: JobFilter) -> bool:
    """Is the filter narrow enough for a page to offer the action for all its matches?"""
    if where.states:
        return set(where.states) <= set(STATES_FOR[action])
    return bool(where.tags or where.parent) and (where.error is None or action != "cancel")


def choose(store: Store, action: Action, where: JobFilter) -> list[int]:
    narrowed = scopes(action, where)
    if len(tasks := store.reports.task_names(where)) > 1:
        raise ConfigError(f"{where.task!r} could be {' or '.join(tasks)}. Give the whole name.")
    if where.ids is not None:
        return list(where.ids)
    states = tuple(state for scope in narrowed for state in scope.states)
    return store.reports.job_ids(replace(where, state=states))


def change(
    store: Store,
    action: Action,
    where: JobFilter,
    *,
    with_parents: bool = False,
    with_dependants: bool = False,
) -> Changes:
    ids = choose(store, action, where)
    if not (with_parents or with_dependants):
        return apply(store, action, where, ids)
    ids, relatives, _ = widen(store, action, where, ids, with_parents, with_dependants)
    return apply(store, action, where, ids, relatives)


def widen(
    store: Store,
    action: Action,
    where: JobFilter,
    ids: list[int],
    with_parents: bool,
    with_dependants: bool,
) -> tuple[list[int], list[int], Effect]:
    """The jobs to change, the relatives to retry with them, and what the change would do."""
    # Jobs that were named by id may not match the rest of the filter.
    matching = ids if where.ids is None else store.reports.job_ids(where)
    effect = store.reports.effect(action, matching)
    relatives = sorted(effect.parents * with_parents + effect.dependants * with_dependants)
    if relatives:  # A job that was retried earlier only leads to those, and is not skipped.
        ids = sorted(set(ids) - set(matching).difference(effect.changed, effect.key_holders))
    return ids, relatives, effect


def apply(
    store: Store, action: Action, where: JobFilter, ids: list[int], relatives: Sequence[int] = ()
) -> Changes:
    """Change those of `ids` that still match. A retry also revives `relatives`."""
    [scope, *others] = scopes(action, where)
    scope = where if others else scope
    named = set(ids)
    ordered = sorted(named.union(relatives), reverse=not _oldest_first(action))
    changed: set[int] = set()
    cascade: set[int] = set()
    for start in range(0, len(ordered), _CHUNK):
        chunk = ordered[start : start + _CHUNK]
        # A job may have moved on since it was chosen: a ready one may be running by now.
        matching = replace(scope, ids=tuple(job for job in chunk if job in named))
        extra = tuple(job for job in chunk if job not in named)
        if action != "purge":
            effect = store.reports.effect(action, [*store.reports.job_ids(matching), *extra])
            cascade.update(effect.dependants if action == "cancel" else effect.children)
        changed.update(store.jobs.change(action, matching, extra))
    if action == "retry":  # A child that was chosen may have been revived before its own turn.
        changed |= cascade.intersection(ordered)
    return Changes(len(changed), sorted(set(ordered) - changed), len(cascade - changed))


def summary(action: Action, changes: Changes) -> str:
    noun = "gathered job" if action == "retry" else "dependant"
    also = f", and with that {counted(changes.cascade, noun)}" if changes.cascade else ""
    return f"{PAST[action]} {counted(changes.changed)}{also}."


def why_skipped(action: Action, where: JobFilter) -> str:
    if replace(where, ids=None) == JobFilter():
        return _WHY_SKIPPED[action]
    return f"a job that has stopped matching is left alone, and {_WHY_SKIPPED[action]}"


def first_of(action: Action, ids: list[int], most: int) -> list[int]:
    """Those of the chosen jobs that are to be changed first."""
    return ids[:most] if _oldest_first(action) else ids[-most:]


def _oldest_first(action: Action) -> bool:
    # A parent is older than its children. Retry it before them; cancel or purge it after them.
    return action == "retry"
