"""Grouping a batched task's ready jobs into calls. A call takes its first item's place in line.

A call is a run of neighbours in the lane, so that a claim still takes the front of it.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from liteq._model.job import Batching
from liteq._model.stored import read_extras

if TYPE_CHECKING:
    from liteq._store.lanes import ClaimRequest, Entry, Head, Lane, Parts, Reader

# A job's order in line, since when it has waited, and its extras if it has run before.
Item = tuple[int, float, int, float, bytes | str | None]

_FIRST_PAGE = 100  # Read few at first: items of a failed batch make smaller calls.
_CLOCK_SLACK = 1.0  # An item that is from further in the future is due: the clock was set back.


class BatchedLanes:
    """Owns what one claim has read of the lanes of batched tasks. It passes other lanes through."""

    def __init__(self, reader: "Reader", request: "ClaimRequest") -> None:
        self._reader, self._request = reader, request
        self._fronts: dict[Lane, _Front] = {}
        self._items: dict[int, list[Item]] = {}  # By the id of a call's first.

    def read(self, parts: "Parts") -> "list[list[Entry]]":
        batches, fronts, others = self._request.batches, self._fronts, []
        for head, skip, count in parts:
            if batching := batches.get(head[3][1]):
                front = fronts.setdefault(head[3], _Front(head, batching))
                front.wanted = min(skip + count, self._request.room)
            else:
                others.append((head, skip, count))
        while short := [front for front in fronts.values() if front.missing]:
            pages = [(front.head, front.read, front.missing) for front in short]
            for front, page in zip(short, self._reader.read_items(pages), strict=True):
                front.add(page)
        plain = iter(self._reader.read(others))
        return [
            self._due_calls(fronts[head[3]])[skip:] if head[3] in fronts else next(plain)
            for head, skip, _ in parts
        ]

    def items_of(self, chosen: "list[Entry]") -> "list[Entry]":
        found: list[Entry] = []
        for entry in chosen:
            if items := self._items.get(entry[2]):
                found += [(rank, at, job_id, entry[3], False) for rank, at, job_id, _, _ in items]
            else:
                found.append(entry)
        return found

    def _due_calls(self, front: "_Front") -> "list[Entry]":
        calls, batching = front.calls[: front.wanted], front.batching
        if calls and calls[-1] is front.calls[-1] and len(calls[-1]) < front.size == batching.size:
            # An item's place in line can be later than its wait began: a gate sets it.
            oldest = min(min(at, since) for _, at, _, since, _ in calls[-1])
            left = oldest + batching.max_wait - self._reader.now
            if batching.max_wait and 0 < left <= batching.max_wait + _CLOCK_SLACK:
                self._request.batch_due_in = min(self._request.batch_due_in, left)
                calls.pop()
        self._items.update((items[0][2], items) for items in calls)
        return [(*items[0][:3], front.head[3], False) for items in calls]


class _Front:
    """The calls at the front of one lane."""

    def __init__(self, head: "Head", batching: Batching) -> None:
        self.head, self.batching = head, batching
        self.calls: list[list[Item]] = []
        self.size = batching.size  # The most items that the last of them may have.
        self.wanted = self.read = 0
        self._ended = False

    @property
    def missing(self) -> int:
        """How many more items to read, for the calls that are wanted to be whole."""
        if self._ended or len(self.calls) > self.wanted:
            return 0
        if not self.calls:
            return min(_FIRST_PAGE, self.wanted * self.size)
        return (self.wanted - len(self.calls) + 1) * self.size - len(self.calls[-1])

    def add(self, page: Sequence[Item]) -> None:
        self._ended = len(page) < self.missing
        self.read += len(page)
        for size, run in groupby(page, self._size_for):
            items = list(run)
            if self.calls and size == self.size:
                items = self.calls.pop() + items
            self.calls += [items[at : at + size] for at in range(0, len(items), size)]
            self.size = size

    def _size_for(self, item: Item) -> int:
        size, extras = self.batching.size, item[4]
        return size if extras is None else min(size, read_extras(extras).batch_size or size)
