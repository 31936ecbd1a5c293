"""Small writes that wait at the same moment share one transaction."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty
from time import monotonic
from typing import Generic, TypeVar

from liteq._util.waiting import AsyncWait, RequestThread, Wait, end_all

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MOST = 1000  # In one transaction.
_SLOW_COMMIT, _LONGEST_LINGER = 0.0005, 0.002


@dataclass(slots=True)
class _Request(Generic[Item, Answer]):
    item: Item
    wait: Wait | AsyncWait
    answer: Answer | None = None
    error: BaseException | None = None


class SharedCommit(RequestThread[_Request[Item, Answer]]):
    """Owns the thread that commits waiting writes together.

    `write` gives an answer for each item. All share its failure, so an item that can fail or be
    kept waiting for a reason of its own does not belong here.
    """

    def __init__(self, name: str, write: Callable[[list[Item]], Sequence[Answer]]) -> None:
        super().__init__(name)
        self._write = write

    def commit(self, item: Item) -> Answer:
        wait = Wait()
        request: _Request[Item, Answer] = _Request(item, wait)
        self.submit(request)
        wait.wait()
        return _answer_of(request)

    async def acommit(self, item: Item) -> Answer:
        wait = AsyncWait()
        request: _Request[Item, Answer] = _Request(item, wait)
        self.submit(request)
        await wait.wait()
        return _answer_of(request)

    def serve(self, requests: list[_Request[Item, Answer]]) -> None:
        requests = [request for request in requests if not request.wait.abandoned]
        for start in range(0, len(requests), _MOST):
            batch = requests[start : start + _MOST]
            try:
                answers = self._write([request.item for request in batch])
                for request, answer in zip(batch, answers, strict=True):
                    request.answer = answer
            except BaseException as error:
                for request in batch:
                    request.error = error
            end_all([request.wait for request in batch])


def _answer_of(request: _Request[Item, Answer]) -> Answer:
    if request.error:
        raise request.error
    return request.answer  # type: ignore[return-value]


class LingeringCommit(SharedCommit[Item, Answer]):
    """For threads that come straight back with another item.

    Such threads split into two groups that alternate, so each item waits for two commits. To merge
    them, after a slow commit it briefly waits until all of those threads have come back.
    """

    def reset(self) -> None:
        super().reset()
        self._expected, self._until = 0, 0.0

    def serve(self, requests: list[_Request[Item, Answer]]) -> None:
        with suppress(Empty):
            while len(requests) < self._expected:
                requests.append(self._requests.get(timeout=max(0.0, self._until - monotonic())))
        began = monotonic()
        super().serve(requests)
        took = monotonic() - began
        self._expected = len(requests) + self._requests.qsize() if took > _SLOW_COMMIT else 0
        self._until = began + took + min(took, _LONGEST_LINGER)
