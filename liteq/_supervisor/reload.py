"""Noticing edits, for `liteq worker --reload`."""

import importlib.util
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from time import monotonic

_LOOK_EVERY = 0.3
_SUFFIXES = (".py", ".yaml", ".yml")
_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")


class Watcher:
    """Watches files, and the Python and YAML files within folders.

    It goes by folders and not by what is imported, since a broken module is not imported.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self.look_at = 0.0
        self._paths = {os.path.abspath(path) for path in paths}
        self._seen = self._look()

    def changed(self) -> str | None:
        """A file that was edited, added or removed since the last look, if another look is due."""
        if monotonic() < self.look_at:
            return None
        before, self._seen = self._seen, self._look()
        paths = {path for path, _ in before.items() ^ self._seen.items()}
        for path in paths:
            # Python would trust its cache after a same-sized edit within the same second.
            if path.endswith(".py"):
                with suppress(OSError):
                    os.unlink(importlib.util.cache_from_source(path))
        return min(paths, default=None)

    def _look(self) -> dict[str, tuple[int, int]]:
        began, seen = monotonic(), {}
        for path in (file for root in self._paths for file in _files(root)):
            with suppress(OSError):
                status = os.stat(path)
                seen[path] = status.st_mtime_ns, status.st_size
        # A large tree is looked at less often, so that watching it stays cheap.
        self.look_at = monotonic() + min(3.0, max(_LOOK_EVERY, 10 * (monotonic() - began)))
        return seen


def sources_of(target: str) -> list[str]:
    """Where the package of a "module:attribute" is, found without importing it."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(target.strip().partition(":")[0].partition(".")[0]):
            return list(spec.submodule_search_locations or filter(None, [spec.origin]))
    return []


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if _is_source(folder, name)]
        for name in names:
            if name.endswith(_SUFFIXES) and not name.startswith("."):
                yield os.path.join(folder, name)


def _is_source(parent: str, name: str) -> bool:
    is_environment = os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
    return not (name.startswith(".") or name in _NOT_SOURCE or is_environment)
