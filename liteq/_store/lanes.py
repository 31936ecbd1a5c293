"""Choosing the jobs of a claim, at a cost that follows what it takes.

The index of ready jobs is ordered by lane (queue, task, pin), and within a lane by priority and
place. So the line is a merge of the lanes that a worker serves. To find them all is a walk of one
seek a lane, and a worker remembers their heads from one claim to the next. Between two walks
it looks only at urgent jobs, those with a priority above 0, which have a small index of their own.
"""

import heapq
import math
from collections.abc import Callable, Container, Mapping, Sequence
from time import monotonic
from typing import Any, Protocol

from msgspec import Struct, field

from liteq._model.job import Batching, ClaimFilter
from liteq._store.batched_lanes import BatchedLanes, Item

Lane = tuple[str, str, int]
# A job's negated priority, place and id, which are its order in line; and then its lane.
Head = tuple[int, float, int, Lane]
# The same, and whether its row allows a claim before a slot is free (`claims.MAY_WAIT`).
Entry = tuple[int, float, int, Lane, bool]
# What to read of each lane: its head, how many jobs to skip, and how many to read.
Parts = Sequence[tuple[Head, int, int]]

_CHEAP_WALK = 0.001  # Seconds. A walk that takes no longer is repeated for every claim.
_REST_AFTER_A_WALK = 19  # Times its cost, so that walks take a twentieth of the time at most.
# Seconds. If a higher priority may be waiting, rest only this long, or as long as the walk took.
_SHORT_REST = 0.02


class Reader(Protocol):
    @property
    def now(self) -> float:
        """The store's clock."""

    def walk(self, claim_filter: ClaimFilter, *, urgent: bool) -> list[Head]:
        """The first job, or first urgent one, of each lane that is served and not paused."""

    def read(self, parts: Parts) -> list[list[Entry]]:
        """For each (head, skip, count), so many jobs of that lane. None comes before the head."""

    def read_items(self, parts: Parts) -> list[list[Item]]:
        """The same, for the lanes of batched tasks."""


def entries_of(parts: Parts, fronts: list[list[Any]]) -> list[list[Entry]]:
    """From a database's rows for each part, which lack the lane."""
    return [
        [(rank, place, job_id, head[3], may_wait) for rank, place, job_id, may_wait in front]
        for (head, _, _), front in zip(parts, fronts, strict=True)
    ]


class _Walk:
    """Owns when one kind of walk may be repeated."""

    def __init__(self, *, urgent: bool) -> None:
        self._urgent = urgent
        self._ended_at = self._cost = self._last_cost = 0.0

    def is_due(self, *, soon: bool) -> bool:
        rest = self._cost * _REST_AFTER_A_WALK if self._cost > _CHEAP_WALK else 0.0
        if soon:
            rest = min(rest, max(_SHORT_REST, self._cost))
        return monotonic() >= self._ended_at + rest

    def make(self, reader: Reader, claim_filter: ClaimFilter) -> list[Head]:
        began = monotonic()
        heads = reader.walk(claim_filter, urgent=self._urgent)
        self._ended_at = monotonic()
        # The lesser of the last two, since one slow walk may only have waited for a CPU.
        took = self._ended_at - began
        self._cost, self._last_cost = min(took, self._last_cost), took
        return heads


class Lanes:
    """Owns one worker's memory of where the lanes begin."""

    def __init__(self) -> None:
        self.heads: list[Head] = []  # A heap.
        self._full_walk, self._urgent_walk = _Walk(urgent=False), _Walk(urgent=True)
        self._used = 1  # How many lanes the last claim took from.

    def forget(self) -> None:
        """Call it when jobs may have come in ahead of the heads."""
        self.heads = []

    def refresh(self, reader: Reader, claim_filter: ClaimFilter) -> bool:
        """Walk the lanes if it is time to. Returns whether it walked all of them."""
        # Only a full walk finds what has come in ahead of a negative priority.
        if not self.heads or self._full_walk.is_due(soon=self.heads[0][0] > 0):
            self.heads = self._full_walk.make(reader, claim_filter)
            heapq.heapify(self.heads)
            return True
        walk = self._urgent_walk
        if walk.is_due(soon=True) and (urgent := walk.make(reader, claim_filter)):
            lanes = {head[3] for head in urgent}
            self.heads = urgent + [head for head in self.heads if head[3] not in lanes]
            heapq.heapify(self.heads)
        return False

    def take(self, reader: Reader, request: "ClaimRequest", *, walked: bool) -> list[Entry]:
        """The jobs to claim, in the order of the line."""
        heads, self.heads = self.heads, []  # After an error, the next claim walks afresh.
        calls = BatchedLanes(reader, request) if request.batches else None
        found, unread = self._merge((calls or reader).read, heads, request.room + request.ahead)
        if len(found) < request.room and not walked:
            return self.take(reader, request, walked=self.refresh(reader, request.filter))
        chosen = found[: _count_to_take(found, request)]
        self._used = len({entry[3] for entry in chosen}) or 1
        for entry in reversed(found[len(chosen) :]):
            unread[entry[3]] = entry[:4]
        # A lane that was read to its end has no head, and one that was read in part has a new one.
        for head in unread.values():
            heapq.heappush(heads, head)
        self.heads = heads
        return calls.items_of(chosen) if calls else chosen

    def _merge(
        self, read: Callable[[Parts], list[list[Entry]]], heads: list[Head], wanted: int
    ) -> tuple[list[Entry], dict[Lane, Head]]:
        """Read lanes, which leave `heads`, until the first `wanted` jobs of the line are known.

        Also returns the last job seen in each lane that may have more.
        """
        found: list[Entry] = []
        unread: dict[Lane, Head] = {}
        begun: dict[Lane, tuple[Head, int]] = {}  # Its head, and how many have been read from it.
        width = 2 * self._used
        while True:
            last = found[wanted - 1][:3] if len(found) >= wanted else None
            lanes = [lane for lane, head in unread.items() if last is None or head[:3] < last]
            for _ in range(min(width, wanted, len(heads))):
                if last is None or heads[0][:3] < last:
                    head = heapq.heappop(heads)
                    begun[head[3]] = head, 0
                    lanes.append(head[3])
            if not lanes:
                return found, unread
            share = min(wanted, wanted // len(lanes) + 1)
            parts = [(*begun[lane], max(share, begun[lane][1])) for lane in lanes]
            for (head, skip, count), entries in zip(parts, read(parts), strict=True):
                found += entries
                begun[head[3]] = head, skip + count
                if len(entries) == count:
                    unread[head[3]] = entries[-1][:4]
                else:
                    unread.pop(head[3], None)
            found.sort()
            width *= 4


class ClaimRequest(Struct):
    """What a worker asks for: `room` jobs to start at once, and up to `ahead` more to wait."""

    filter: ClaimFilter
    room: int
    ahead: int = 0
    quick: Container[str] = ()  # The tasks whose jobs may wait.
    expects_jobs: bool = False  # So take the write lock at once, and wait for their commit.
    lanes: Lanes = field(default_factory=Lanes)
    batches: Mapping[str, Batching] = {}  # By task. All the items of a call take one slot.
    advance: bool = False  # Between storing the outcomes and claiming, in their transaction.
    batch_due_in: float = math.inf  # Set by the claim: until items that it left will be due.

    def must_start(self, chosen: Sequence[Entry]) -> set[int]:
        """Those of the chosen jobs that may not wait for a slot, if any has to."""
        if len(chosen) <= self.room:
            return set()
        slow = {lane for lane in {entry[3] for entry in chosen} if lane[1] not in self.quick}
        return {id for _, _, id, lane, may_wait in chosen if not may_wait or lane in slow}


def _count_to_take(line: list[Entry], request: ClaimRequest) -> int:
    """How much of the line to take.

    A job that may not wait is started first. So that a few slow jobs do not cut every claim short,
    they may pass quick ones of their own priority, into at most half of the free slots.
    """
    line = line[: request.room + request.ahead]
    if must_start := request.must_start(line):
        places = [at for at, entry in enumerate(line) if entry[2] in must_start]
        for count, at in enumerate(places, 1):
            if at >= request.room and (count > request.room // 2 or line[at][0] != line[0][0]):
                return at
    return len(line)
