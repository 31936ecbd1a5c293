"""What an operator needs from a store, and each database does in a way of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Check:
    """One of the doctor's findings. With "fail", jobs are at risk or cannot run."""

    name: str
    level: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str | None = None


class Diagnostics(Protocol):
    def unlocked(self, worker_ids: Sequence[str]) -> set[str]:
        """Those of these workers whose lock is known to be free."""

    def backup(self, path: str, *, overwrite: bool) -> None:
        """Write a consistent copy of the store to an absolute path."""

    def compact(self, max_pause: float) -> tuple[int, int]:
        """Give unused space back to the disk. Returns the store's bytes before and after."""

    def check_setting(self) -> list[Check]:
        """Examine what can be examined even if the store cannot be opened."""

    def check_store(self, worker_ids: Sequence[str]) -> list[Check]:
        """Examine the open store, and whether wakeups reach these live workers."""
