"""One call of a batched task. It runs as one attempt, and gives each item an outcome."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from math import ceil
from operator import attrgetter
from typing import Any

from msgspec import field
from msgspec.structs import asdict, replace

from liteq._client.core import Core
from liteq._errors import ArgumentError, ConfigError
from liteq._model.job import Batching, Claim, Outcome
from liteq._model.stored import read_extras
from liteq._worker.attempt import Attempt

_TASK_AND_SIZE = attrgetter("definition", "extras.batch_size")


class BatchClaim(Claim):
    """The first item's claim, with those of all the items. A child process is sent this."""

    items: Sequence[Claim] = ()


class BatchOutcome(Outcome):
    """The call's outcome, and by id those of the items that have one of their own."""

    own: Mapping[int, Outcome] = {}


def batchings(core: Core, *, flush: bool = False) -> dict[str, Batching]:
    """By task. With `flush`, a batch starts without waiting to fill."""
    return {
        task: replace(definition.batching, max_wait=0.0) if flush else definition.batching
        for task, definition in dict(core.definitions).items()
        if definition.batching
    }


def grouped(attempts: Sequence[Attempt]) -> list[Attempt]:
    """The same attempts, with the items of batched tasks gathered into calls, which come first."""
    others: list[Attempt] = []
    groups: dict[tuple[str, int], list[Attempt]] = {}
    for (definition, halved), run in groupby(attempts, _TASK_AND_SIZE):
        if batching := definition.batching:
            size = min(batching.size, halved or batching.size)
            groups.setdefault((definition.name, size), []).extend(run)
        else:
            others += run
    calls = [
        Batch.of(items[at : at + size])
        for (_, size), items in groups.items()
        for at in range(0, len(items), size)
    ]
    return [*calls, *others]


def attempt_of(core: Core, claim: Claim) -> Attempt:
    """What a child process runs. It has no timeout: the worker enforces that, by a kill."""
    if isinstance(claim, BatchClaim):
        return Batch.of([attempt_of(core, item) for item in claim.items])
    return Attempt(core, claim, core.definitions[claim.task], read_extras(claim.extras))


class Batch(Attempt):
    """Owns the attempts of its items while they run together."""

    items: Sequence[Attempt] = ()
    _own: dict[int, Outcome] = field(default_factory=dict)

    @classmethod
    def of(cls, items: Sequence[Attempt]) -> "Batch":
        first = items[0]
        claim = BatchClaim(**asdict(first.claim), items=[item.claim for item in items])
        timeouts = [item.timeout for item in items if item.timeout]
        timeout = max(timeouts) if len(timeouts) == len(items) else None
        return cls(first.core, claim, first.definition, first.extras, timeout, items=items)

    @property
    def item_ids(self) -> list[int]:
        return [item.id for item in self._called]

    @property
    def _called(self) -> list[Attempt]:
        return [item for item in self.items if item.claim.id not in self._own]

    def outcomes(self, outcome: Outcome) -> list[Outcome]:
        """What this outcome of the call means for each item."""
        own = outcome.own if isinstance(outcome, BatchOutcome) else self._own
        if len(own) == len(self.items) and self.items[0].began:  # `began` is 0 if a child ran them.
            return list(own.values())
        shared = Outcome(*[getattr(outcome, name) for name in Outcome.__struct_fields__])
        sharing = len(self.items) - len(own)
        if sharing > 1 and outcome.verdict in ("retry", "crashed"):
            shared.verdict, shared.batch_size = "retry", ceil(sharing / 2)
        found = []
        for item in self.items:
            item.began, claim = self.began, item.claim
            found.append(own.get(claim.id) or replace(shared, id=claim.id, token=claim.token))
        return found

    def outcome(self, value: object = None, error: BaseException | None = None) -> Outcome:
        return BatchOutcome(**asdict(super().outcome(value, error)), own=self._own)

    @property
    def is_last(self) -> bool:
        """A call with several items is tried again in halves."""
        return len(called := self._called) == 1 and called[0].is_last

    def arguments(self) -> tuple[Sequence[Any], dict[str, Any]]:
        """An item that cannot be read fails by itself, and the call goes on without it."""
        decode, values = self.definition.signature.decode_call, []
        for item in self.items:
            item.began = self.began
            try:
                args, kwargs = decode(item.claim.payload)
                if len(args) != 1 or kwargs:
                    raise ArgumentError(
                        "The task is batched, so each job takes one argument: its item."
                    )
                values.append(args[0])
            except Exception as error:
                if item is self.items[-1] and not values:
                    raise  # There is nothing to call it with.
                if item.id not in self._own:  # `params` reads the items too.
                    self._own[item.id] = item.outcome(error=error)
        return [values], {}

    def _succeeded(self, value: object) -> Outcome:
        items = self._called
        results: Any = [None] * len(items) if value is None else value
        if not isinstance(results, list | tuple) or len(results) != len(items):
            is_list = isinstance(results, list | tuple)
            found = f"{len(results)} result(s)" if is_list else f"a {type(results).__name__}"
            return self._failed(
                ConfigError(
                    f"{self.definition.name} was given {len(items)} item(s) and returned {found}. "
                    "Return None, or a list with one result or exception for each item."
                )
            )
        for item, result in zip(items, results, strict=True):
            error = _error_in(result)
            self._own[item.id] = item._succeeded(result) if error is None else item._failed(error)
        return self.ending("done")

    def _wait_before_retry(self, error: BaseException) -> float | None:
        """A call with several items is always retried, since any of them may be at fault."""
        called = self._called
        wait = called[0]._wait_before_retry(error)
        if wait is None and len(called) > 1:
            return self._backoff(1, error) or 0.0
        return wait

    def report(
        self, level: int, what: str, *args: object, error: BaseException | None = None
    ) -> None:
        others = len(self._called) - 1
        what = f"with {others} other item(s) {what}" if others > 0 else what
        super().report(level, what, *args, error=error)


def _error_in(result: object) -> BaseException | None:
    """What `raise result` would raise, if it is an exception or the class of one."""
    if isinstance(result, type) and issubclass(result, BaseException):
        try:
            return result()
        except Exception as error:
            return error
    return result if isinstance(result, BaseException) else None
