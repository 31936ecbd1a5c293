"""The waits of one attempt: those that are stored, and how far the replay has come."""

from collections.abc import Iterable

from liteq._errors import ConfigError
from liteq._model.waits import WaitKey, WaitRow


class Waiting(BaseException):
    """Takes a job out of its function until its wait is over. Let it pass."""


class History:
    """Owns what an attempt knows of its job's waits."""

    def __init__(self) -> None:
        self.stored: dict[WaitKey, WaitRow] = {}
        self.passed: dict[tuple[str, str], int] = {}  # How many, by kind and name.
        self.entered: dict[None, WaitKey] = {}  # The wait under way. setdefault is atomic.
        self.waiting: WaitKey | None = None
        self.left_a_transaction = False  # It began to wait inside Django's atomic().
        self.misuse: ConfigError | None = None  # The job fails with it, rather than wait.
        self.final_errors: list[BaseException] = []  # Every replay would raise them again.
        # A job that dies of one of these meets its wait afresh if it is retried.
        self.reopening_errors: list[tuple[BaseException, WaitKey]] = []

    def add(self, waits: Iterable[WaitRow]) -> None:
        self.stored.update((wait.key, wait) for wait in waits)

    def unreached(self, name: str) -> list[str]:
        """The kinds of the stored waits of this name that this attempt has not come to."""
        kinds = ("sleep", "receive", "gather")
        return [k for k in kinds if (k, name, 0) in self.stored and (k, name) not in self.passed]

    def leave(self, key: WaitKey) -> Waiting:
        self.waiting = key
        return Waiting(f"the job waits in {key.kind}({key.name!r})")

    def is_final(self, error: BaseException) -> bool:
        return any(error is final for final in self.final_errors)

    def wait_to_reopen(self, error: BaseException | None) -> WaitKey | None:
        """The wait whose error this is, or was raised `from`."""
        seen = set()
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            for reopening, key in self.reopening_errors:
                if reopening is error:
                    return key
            error = error.__cause__
        return None
