"""Jobs that must pass several gates. Those with the same gates stand in one line.

A line lets a job in only when all its gates have room, in one pass under one lock, so it holds no
place at one gate while it waits for another. liteq_lines has the gate at which each line waits, and
the lines there take turns. liteq_places tells a gate which lines may have places there. The jobs
that have that gate alone are one more line, with the gate's own name.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from liteq._model.gates import joined, parted
from liteq._model.stored import Rule, read_extras
from liteq._store.sql import make_way, nudges
from liteq._store.sql.gates import (
    ADMITTED_PER_PASS,
    FIRST_HELD,
    LOCKED_WAIT,
    PAST_STARTS,
    Opening,
    let_in,
)
from liteq._store.sql.tx import Row, Tx, column

_A_MOMENT = 1e-6  # Puts a line that has had its turn behind those that came in the same pass.

_SHARED = """SELECT value FROM TEXTS(?)
    WHERE (SELECT 1 FROM liteq_places WHERE gate = value LIMIT 1) IS NOT NULL
    OR (SELECT 1 FROM liteq_lines WHERE gate = value LIMIT 1) IS NOT NULL"""
_WAITING = "SELECT line FROM liteq_lines WHERE gate = ? ORDER BY priority DESC, since LIMIT ?"
_HEAD = f"""SELECT priority + 0, (SELECT since FROM liteq_lines WHERE line = ?), BYTES(extras)
    {FIRST_HELD}"""
_PLACED = """SELECT gate, stage, started_at, CAST(priority AS INTEGER), id FROM liteq_jobs
    WHERE gate IN (?*) AND gate IS NOT NULL AND stage BETWEEN 'ready' AND 'running'"""


class _Line(Struct):
    name: str
    priority: int
    since: float
    rule: Rule
    gates: list[Opening]


def split_shared(tx: Tx, nudged: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split the names into those for `gates.admit` and the lines and shared gates for `admit`."""
    if not nudged:
        return [], []
    shared = {gate for name in nudged if "\n" in name for gate in (name, *name.split("\n"))}
    shared.update(column(tx.run(_SHARED, [name for name in nudged if name not in shared])))
    return [n for n in nudged if n not in shared], [n for n in nudged if n in shared]


def admit(tx: Tx, nudged: Sequence[str], depths: Mapping[str, int]) -> bool:
    """As `gates.admit`, for these lines and all others that wait at their gates."""
    if not nudged:
        return False
    look = _look_at(tx, nudged, depths)
    if held_again := look.make_way():
        look = _look_at(tx, list(dict.fromkeys([*nudged, *held_again])), depths)
    lines = sorted(look.lines, key=_in_turn)
    shares = _share_out(lines)
    let_in(tx, shares)
    for line, share in zip(lines, shares, strict=True):
        for gate in line.gates:
            gate.room -= share.admitted
    _note_places(tx, [share.gate for share in shares if share.admitted])
    waited_at = look.crowded | _note_waits(tx, look.seen, lines, shares)
    locked = any(share.room and not share.admitted for share in shares)
    again = []
    for name in waited_at:
        seen = look.gates.get(name)
        at = tx.now + locked * LOCKED_WAIT if seen is None or seen.room > 0 else seen.look_again
        again += [] if at is None else [(at, name)]
    nudges.timed(tx, again)
    return any(share.admitted for share in shares)


class _Look:
    """Owns what one pass has read: the lines that hold jobs, and the room at their gates."""

    def __init__(self, tx: Tx, depths: Mapping[str, int]) -> None:
        self.lines: list[_Line] = []
        self.gates: dict[str, Opening] = {}
        self.seen: set[str] = set()
        self.crowded: set[str] = set()  # Gates at which more lines may wait than were read.
        # For each gate, its ready jobs' priorities and negated ids, so the last in line is first.
        self._ready: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        self._tx = tx
        self._depths = depths

    def waiting_at(self, counts: Mapping[str, int]) -> list[str]:
        pages = self._tx.run_each(_WAITING, [(gate, count + 1) for gate, count in counts.items()])
        self.crowded -= counts.keys()
        found = []
        for (gate, count), page in zip(counts.items(), pages, strict=True):
            found += column(page[:count])
            if len(page) > count:
                self.crowded.add(gate)
        return found

    def add(self, names: Iterable[str]) -> None:
        tx = self._tx
        new = [name for name in dict.fromkeys(names) if name not in self.seen]
        self.seen.update(new)
        heads = tx.run_each(_HEAD, [(name, name) for name in new])
        lines = [
            _Line(name, priority, since or tx.now, read_extras(extras).rule or Rule(running=1), [])
            for name, head in zip(new, heads, strict=True)
            for priority, since, extras in head
        ]
        unread = []
        for line in sorted(lines, key=_in_turn):
            for name, rule in parted(line.name, line.rule):
                if name not in self.gates:
                    self.gates[name] = Opening(name, rule, ADMITTED_PER_PASS, tx.now)
                    unread.append(self.gates[name])
                line.gates.append(self.gates[name])
        self.lines += lines
        if unread:
            self._count(unread)

    def make_way(self) -> list[str]:
        """Returns the lines that have given up places, and those that are to have them."""
        changed = []
        for line in sorted(self.lines, key=_in_turn):
            gates = [(gate.room, self._below(gate.gate, line.priority)) for gate in line.gates]
            if held_again := make_way.for_line(self._tx, line.name, line.priority, gates):
                changed += [line.name, *held_again.values()]
                for name in {name for gate in held_again.values() for name in gate.split("\n")}:
                    self._ready[name] = [j for j in self._ready[name] if -j[1] not in held_again]
        return changed

    def _below(self, gate: str, priority: int) -> list[int]:
        ready = self._ready[gate]
        return [-id for _, id in ready[: bisect_left(ready, (priority,))]]

    def _count(self, gates: list[Opening]) -> None:
        tx, names = self._tx, [gate.gate for gate in gates]
        lines = column(tx.run("SELECT DISTINCT line FROM liteq_places WHERE gate IN (?*)", names))
        placed: dict[str, list[Row]] = {}
        for job in tx.run(_PLACED, names + lines):
            for name in job[0].split("\n"):
                placed.setdefault(name, []).append(job)
        for gate in gates:
            jobs = placed.get(gate.gate, [])
            self._ready[gate.gate] = sorted((job[3], -job[4]) for job in jobs if job[1] == "ready")
            taken = len(self._ready[gate.gate]) if gate.rule.fair else len(jobs)
            gate.count_places(taken, self._depths.get(gate.gate, 1))
        # In this order, a job that ends meanwhile is counted twice, and its nudge corrects that.
        rated = [gate for gate in gates if gate.rule.starts is not None and gate.room > 0]
        pasts = tx.run_each(PAST_STARTS, [(gate.gate, tx.now) for gate in rated])
        for gate, [past] in zip(rated, pasts, strict=True):
            jobs = placed.get(gate.gate, [])
            claims = [
                at for _, stage, at, *_ in jobs if stage == "running" and at > tx.now - gate.reach
            ]
            ready = len(self._ready[gate.gate])
            gate.count_starts(tx.now, (ready + len(claims), min(claims, default=None), *past))


def _look_at(tx: Tx, nudged: Sequence[str], depths: Mapping[str, int]) -> _Look:
    look = _Look(tx, {line.split("\n")[-1]: depth for line, depth in depths.items()})
    touched = list(dict.fromkeys(gate for line in nudged for gate in line.split("\n")))
    nudges.drop(tx, touched)
    _note_places(tx, nudged)
    # The first line at a gate has its rule, and that tells how many more lines to look at.
    firsts = look.waiting_at(dict.fromkeys(touched, 1))
    look.add([*firsts, *nudged, *touched])
    rooms = {gate: look.gates[gate].room for gate in look.crowded if gate in look.gates}
    look.add(look.waiting_at({gate: room for gate, room in rooms.items() if room > 1}))
    return look


def _in_turn(line: _Line) -> tuple[int, float]:
    return -line.priority, line.since


def _share_out(lines: list[_Line]) -> list[Opening]:
    """The room of each gate, divided evenly among its open lines of the highest priority."""
    left = {gate: gate.room for line in lines for gate in line.gates}
    rivals = Counter(
        (gate, line.priority)
        for line in lines
        if all(gate.room > 0 for gate in line.gates)
        for gate in line.gates
    )
    shares = []
    for line in lines:
        count = max(0, min(-(-left[g] // max(1, rivals[g, line.priority])) for g in line.gates))
        for gate in line.gates if count else ():
            left[gate] -= count
            rivals[gate, line.priority] -= 1
        # The numbers that let it in, which may be those of another line and of older code.
        shares.append(Opening(*joined([(gate.gate, gate.rule) for gate in line.gates]), count))
    return shares


def _note_places(tx: Tx, names: Sequence[str]) -> None:
    if not (lines := [name for name in names if "\n" in name]):
        return
    busy = set(column(tx.run(_PLACED, lines)))
    if idle := [line for line in lines if line not in busy]:
        tx.run("DELETE FROM liteq_places WHERE line IN (?*)", idle)
    known = column(tx.run("SELECT line FROM liteq_places WHERE line IN (?*)", list(busy)))
    tx.run_many(
        "INSERT INTO liteq_places (gate, line) VALUES (?, ?)",
        [(gate, line) for line in busy.difference(known) for gate in line.split("\n")],
    )


def _note_waits(tx: Tx, seen: set[str], lines: list[_Line], shares: list[Opening]) -> set[str]:
    """Have each line that still holds jobs wait at a gate that is full. Returns those gates."""
    rows = []
    for line, share in zip(lines, shares, strict=True):
        if share.holds_more:
            gate = next((gate for gate in line.gates if gate.room <= 0), line.gates[0])
            since = tx.now + _A_MOMENT if share.room else line.since
            rows.append((line.name, gate.gate, line.priority, since))
    tx.run("DELETE FROM liteq_lines WHERE line IN (?*)", list(seen))
    tx.run_many("INSERT INTO liteq_lines (line, gate, priority, since) VALUES (?, ?, ?, ?)", rows)
    return {gate for _, gate, _, _ in rows}
