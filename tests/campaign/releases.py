"""The versions of the campaign's application, which differ in what they call and limit."""

import os
from typing import NamedTuple

VARIABLE = "LITEQ_TEST_CAMPAIGN_RELEASE"


class Release(NamedTuple):
    renames: int
    running: int | None  # For each key. None if there is no limit.
    limit_name: str | None

    def names(self, task):
        """The task's former names, and last its present one."""
        return [f"{task}.{n}" for n in range(self.renames + 1)]


# Each differs from the one before it, and the first follows the last.
_CYCLE = [
    Release(0, 2, None),  # The limit is added.
    Release(1, 2, None),  # The tasks are renamed.
    Release(1, 2, "shared"),  # The limit is named.
    Release(1, 4, "shared"),  # Its number rises.
    Release(2, 1, "shared"),  # Its number falls, and the tasks are renamed.
    Release(2, None, None),  # It is removed.
]
PER_CYCLE = len(_CYCLE)


def numbered(number):
    cycles, position = divmod(number, PER_CYCLE)
    release = _CYCLE[position]
    return release._replace(renames=release.renames + cycles * _CYCLE[-1].renames)


def own_number():
    """The release that this process runs. A job's child process inherits it."""
    return int(os.environ[VARIABLE])


def without_version(name):
    return name.partition(".")[0]
