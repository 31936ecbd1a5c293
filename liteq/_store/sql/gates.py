"""Limits. A limited job is `held`, where no claim sees it, until its gate lets it be `ready`.

A gate keeps no counter that could drift. Its places are its ready and running jobs, so whatever
stops a job also frees its place. A `fair=` gate counts only its ready jobs. It keeps few of them,
so that the line holds some of each key, and the worker that claims them asks it for more.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from liteq._model.gates import is_fair
from liteq._model.stored import Rule, read_extras
from liteq._store.sql import locks, make_way, nudges
from liteq._store.sql.claims import PLACE
from liteq._store.sql.tx import Row, Tx, column

ADMITTED_PER_PASS = 1000
LOCKED_WAIT = 0.05

# The `IS NOT NULL` lets both databases see that their partial indexes apply.
HELD = "FROM liteq_jobs WHERE gate = ? AND gate IS NOT NULL AND stage = 'held'"
FIRST_HELD = f"{HELD} ORDER BY priority DESC, id LIMIT 1"
_JOB = "id, BYTES(extras), coalesce(turn, due_at) IS NOT NULL, turn = due_at"
_BY_ID = f"SELECT {_JOB} {HELD} ORDER BY priority DESC, id LIMIT ?"
_BY_PLACE = f"SELECT {_JOB} {HELD} ORDER BY priority DESC, {PLACE}, id LIMIT ?"

# With `IN ('ready', 'running')`, Postgres would read the gate's whole backlog.
_PLACED = "FROM liteq_jobs WHERE gate = ? AND stage BETWEEN 'ready' AND 'running'"
_FIRST = f"""SELECT BYTES(extras), CAST(priority AS INTEGER),
    (SELECT count(*) FROM liteq_jobs WHERE gate = ? AND stage BETWEEN 'ready' AND ?) {FIRST_HELD}"""
_LOWER = """SELECT id FROM liteq_jobs WHERE gate = ? AND gate IS NOT NULL AND stage = 'ready'
    AND priority < ? ORDER BY priority, id DESC LIMIT ?"""

# The `+ 0` keeps a planner with stale statistics off the index of every gate's starts.
PAST_STARTS = "SELECT count(*), min(until) FROM liteq_starts WHERE gate = ? AND until + 0 > ?"
# One statement, so that a job on its way from running to past is counted exactly once.
_STARTS = f"""SELECT * FROM (
    SELECT count(*) FILTER (WHERE stage = 'ready' OR started_at > ?) AS recent,
        min(started_at) FILTER (WHERE stage = 'running' AND started_at > ?) AS first_claim
    {_PLACED}
) AS present, ({PAST_STARTS}) AS past"""

# The `|| ''` keeps a planner with stale statistics off the indexes of held jobs.
_STILL_HELD = "stage || '' = 'held'"
_ADMIT_TOGETHER = (
    f"UPDATE liteq_jobs SET stage = 'ready', turn = ? WHERE id IN (?*) AND {_STILL_HELD}"
)
# A BETWEEN can only be a probe for each job. With `id = value`, Postgres may read the whole table.
_ADMIT_IN_TURN = f"""UPDATE liteq_jobs SET stage = 'ready', turn = ? + key * 1e-6
    FROM (SELECT key, value FROM NUMBERS(?)) AS list
    WHERE id BETWEEN value AND value AND {_STILL_HELD}"""


class Opening(Struct, eq=False):
    """How many jobs a gate has room for, and when time alone could allow more after those."""

    gate: str
    rule: Rule
    room: int
    look_again: float | None = None
    # Set by `let_in`.
    admitted: int = 0
    holds_more: bool = True

    def narrow(self, room: int, look_again: float | None) -> None:
        if room < self.room:
            self.room, self.look_again = room, look_again

    def count_places(self, taken: int, depth: int) -> None:
        if self.rule.fair:
            self.narrow(self.rule.fair * depth - taken, None)
        elif self.rule.running is not None:
            self.narrow(self.rule.running - taken, None)

    @property
    def reach(self) -> float:
        """How long a claim counts against the rate. Its function begins a little after it."""
        return self.rule.window + min(1.0, self.rule.window / 10)

    def count_starts(self, now: float, usage: Row) -> None:
        """A ready job counts as started, or those that waited for a worker could burst."""
        recent, first_claim, past, first_expiry = usage
        expiries = [now + self.rule.window, first_expiry, first_claim and first_claim + self.reach]
        self.narrow((self.rule.starts or 0) - recent - past, min(at for at in expiries if at))


def admit(tx: Tx, gates: Sequence[str], depths: Mapping[str, int]) -> bool:
    """Make as many held jobs ready as these gates allow. Call it under the lock of `advance`.

    `depths` has the number of slots that a worker could fill from each `fair=` gate.
    """
    openings, contested = _openings(tx, gates, depths)
    if _make_way(tx, contested):
        openings, _ = _openings(tx, gates, depths)
    for opening in openings:
        opening.narrow(max(1, ADMITTED_PER_PASS // len(openings)), tx.now)
    let_in(tx, openings)
    nudges.timed(tx, [(o.look_again, o.gate) for o in openings if o.look_again and o.holds_more])
    return any(opening.admitted for opening in openings)


def rule_in_force(tx: Tx, gate: str) -> Rule | None:
    held = tx.run(f"SELECT BYTES(extras) {FIRST_HELD}", gate)
    return read_extras(held[0][0]).rule if held else None


def _openings(
    tx: Tx, gates: Sequence[str], depths: Mapping[str, int]
) -> tuple[list[Opening], dict[Opening, int]]:
    """For each gate that holds a job, by the rule of its first.

    Also returns that job's priority, for the limits at which other jobs have places.
    """
    openings, contested, now = [], {}, tx.now
    firsts = tx.run_each(_FIRST, [(g, "ready" if is_fair(g) else "running", g) for g in gates])
    for gate, found in zip(gates, firsts, strict=True):
        for extras, priority, placed in found:
            rule = read_extras(extras).rule or Rule(running=1)
            openings.append(opening := Opening(gate, rule, ADMITTED_PER_PASS + 1, now))
            opening.count_places(placed, depths.get(gate, 1))
            if placed and not rule.fair:
                contested[opening] = priority
    rated = [o for o in openings if o.rule.starts is not None and o.room > 0]
    rows = [(now - o.reach, now - o.reach, o.gate, o.gate, now) for o in rated]
    for opening, [usage] in zip(rated, tx.run_each(_STARTS, rows), strict=True):
        opening.count_starts(now, usage)
    return openings, contested


def _make_way(tx: Tx, contested: Mapping[Opening, int]) -> bool:
    rows = [(opening.gate, priority, ADMITTED_PER_PASS) for opening, priority in contested.items()]
    held_again: dict[int, str] = {}
    for (gate, priority), lower in zip(contested.items(), tx.run_each(_LOWER, rows), strict=True):
        held_again |= make_way.for_line(tx, gate.gate, priority, [(gate.room, column(lower))])
    return bool(held_again)


def let_in(tx: Tx, openings: Sequence[Opening]) -> None:
    """Make ready as many jobs as each has room for."""
    chosen = _choose(tx, [opening for opening in openings if opening.room > 0], "")
    if locked := locks.held_elsewhere(tx, [job for jobs in chosen.values() for job in jobs]):
        # A caller's open transaction is changing them, and may yet roll back.
        hindered = [opening for opening, jobs in chosen.items() if not locked.isdisjoint(jobs)]
        chosen |= _choose(tx, hindered, " FOR NO KEY UPDATE SKIP LOCKED")
        nudges.gates(tx, [opening.gate for opening in hindered], at=tx.now + LOCKED_WAIT)
    ids = [job for job in chain(*zip_longest(*chosen.values())) if job]
    if 1 < len(chosen) < len(ids) and any(opening.rule.parts[-1].fair for opening in chosen):
        tx.run(_ADMIT_IN_TURN, tx.now, ids)
    elif ids:
        tx.run(_ADMIT_TOGETHER, tx.now, ids)


def _choose(tx: Tx, openings: list[Opening], lock: str) -> dict[Opening, list[int]]:
    """The jobs that each gate lets in: those that have waited longest.

    That is the order of their ids, unless some have come back. Under `running=1` it is so even
    then, except that a job that snoozes, which it may do for ever, goes to the back.
    """
    fronts = tx.run_each(_BY_ID + lock, [(o.gate, o.room + 1) for o in openings])
    chosen, unordered, renumbered = {}, [], []
    for opening, front in zip(openings, fronts, strict=True):
        _copy_rule_to(tx, opening.rule, front)
        jobs = front[: opening.room]
        chosen[opening] = column(jobs)
        opening.admitted, opening.holds_more = len(jobs), len(front) > len(jobs) or bool(lock)
        if any(snoozed or (back and not _is_serial(opening.rule)) for _, _, back, snoozed in jobs):
            unordered.append(opening)
        if jobs and front[-1][1] != front[0][1] and any(p.computed for p in opening.rule.parts):
            renumbered.append(opening.gate)  # Its new first job's numbers may allow more.
    nudges.gates(tx, renumbered)
    fronts = tx.run_each(_BY_PLACE + lock, [(o.gate, o.room) for o in unordered])
    for opening, front in zip(unordered, fronts, strict=True):
        _copy_rule_to(tx, opening.rule, front)
        chosen[opening] = column(front)
    return chosen


def _is_serial(rule: Rule) -> bool:
    return any(part.running == 1 for part in rule.parts)


def _copy_rule_to(tx: Tx, rule: Rule, jobs: list[Row]) -> None:
    """A job carries the rule that let it in, so a worker whose code has another can hand it back.

    The next in line gets it too, which carries a changed limit through the backlog. Numbers that
    were computed for a job stay its own.
    """
    alike = None
    for job_id, stored, _, _ in jobs:
        if stored == alike:
            continue
        extras = read_extras(stored)
        if extras.rule is None or extras.rule == rule:
            alike = stored
            continue
        pairs = zip(extras.rule.parts, rule.parts, strict=False)
        first, *also = (
            own if own.computed and theirs.computed else theirs for own, theirs in pairs
        )
        changed = replace(first, also=tuple(also))
        if changed != extras.rule and not locks.held_elsewhere(tx, [job_id]):
            text = replace(extras, rule=changed).encode()
            tx.run("UPDATE liteq_jobs SET extras = ? WHERE id = ?", text, job_id)
