"""When a child process has run enough jobs, or grown enough, to be replaced."""

import mmap
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from liteq._errors import ConfigError

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,6})?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
_SMALLEST = 10**6  # No Python process is smaller, so such a number was meant in another unit.


@dataclass(frozen=True)
class ChildLimits:
    jobs: int | None = None
    memory: int | None = None

    def passed_by(self, pid: int, jobs: int) -> str | None:
        """Why this idle child, which has run so many jobs, is to be replaced, if it is."""
        if self.jobs and jobs >= self.jobs:
            return f"has run {jobs:,} job(s)"
        if self.memory and (held := _resident_bytes(pid)) > self.memory:
            return f"holds {held / 10**6:,.0f} MB"
        return None


def memory_size(value: object, option: str) -> int:
    """Bytes, from a number of them or from text such as 500MB or 2Gi."""
    size = value if type(value) is int else 0
    if isinstance(value, str) and (found := _SIZE.fullmatch(value.strip())):
        number, prefix, binary = found.groups("")
        power = "_kmgt".index(prefix.lower() or "_")
        size = int(float(number) * (1024 if binary else 1000) ** power)
    if size < _SMALLEST:
        raise ConfigError(
            f"{option}={value!r:.80} cannot be used. Give a size with its unit, such as 500MB or "
            "2GiB, or a number of bytes. The least is 1MB."
        )
    return size


def _resident_bytes(pid: int) -> int:
    """0 if it cannot be read just now, which must not cost a job its outcome."""
    try:
        if sys.platform == "linux":
            return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE
        return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))
    except (OSError, subprocess.CalledProcessError):
        return 0
