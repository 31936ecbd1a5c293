"""Which of a held job's limits are in its way, and which jobs have their places."""

from liteq._admin.remedies import Reason, Remedies, reason
from liteq._admin.words import counted, some_of, span
from liteq._model.gates import parted, scope_and_key
from liteq._model.reports import GateUse, JobRow, Obstacles
from liteq._model.stored import Rule
from liteq._store.store import Store

_HOLDERS_NAMED = 3


def held(store: Store, remedies: Remedies, job: JobRow, around: Obstacles) -> list[Reason]:
    gates = [
        (scope_and_key(name)[1], rule, store.reports.gate_use(name))
        for name, rule in parted(str(job.gate), around.gate_rule)
    ]
    closed = [
        (key, rule, use)
        for key, rule, use in gates
        if _is_full(rule, use) or _opens_in(rule, use, around.now)
    ]
    # If none is closed, a worker has yet to look at them.
    return [
        _turn(remedies, key, use) if rule.fair else _limit(remedies, key, rule, use, around.now)
        for key, rule, use in closed or gates
    ]


def _is_full(rule: Rule, use: GateUse) -> bool:
    if rule.fair:
        return len(use.ready) >= rule.fair
    # A ready job counts against the rate before it starts.
    if rule.starts and len(use.ready) >= rule.starts:
        return True
    return rule.running is not None and len(use.running) + len(use.ready) >= rule.running


def _opens_in(rule: Rule, use: GateUse, now: float) -> float:
    """Seconds until the rate allows a start, or 0.

    Without a rate, `opens_at` only says when to look again at a locked job.
    """
    if not (rule.starts and use.opens_at) or len(use.ready) >= rule.starts:
        return 0.0
    return max(0.0, use.opens_at - now)


def _turn(remedies: Remedies, key: str, use: GateUse) -> Reason:
    whose = key.rpartition("\t")[2]  # After the queue and the priority.
    text = f"Keys take turns, and {whose!r} has {counted(len(use.ready))} ready before this one."
    text += " Its older jobs that still wait come first too."
    return reason("fair", text, *map(remedies.show, use.ready[:1]))


def _limit(remedies: Remedies, key: str, rule: Rule, use: GateUse, now: float) -> Reason:
    parts = [f"{rule.running} at once"] if rule.running else []
    parts += [f"{counted(rule.starts, 'start')} per {span(rule.window)}"] if rule.starts else []
    text = f"It is held by a limit of {' and '.join(parts)}{f' for the key {key!r}' if key else ''}"
    text += f", with {len(use.running)} running and {len(use.ready)} ready."
    if wait := _opens_in(rule, use, now):
        text += f" The rate allows another in {span(wait)}."
    advice = "Wait for its turn, or raise the task's Limit and start a worker with that code."
    if not _is_full(rule, use):
        return reason("limit", text, remedies.start_worker(), advice=advice)
    holders = [*use.running, *use.ready]
    named = some_of([f"job {holder}" for holder in holders[:_HOLDERS_NAMED]], len(holders))
    text += f" {'Its place is' if len(holders) == 1 else 'The places are'} taken by {named}."
    return reason("limit", text, *map(remedies.show, holders[:_HOLDERS_NAMED]), advice=advice)
