"""The released code, taken from this repository's history, for processes of its own."""

import atexit
import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

COMMIT = "1b7be2c113e9a06a7b7c69aa7dcaa700f52e6683"

_REPOSITORY = Path(__file__).parents[2]


def environment():
    """The variables with which a process imports the released liteq, as for `Project.spawn`.

    Start it outside the repository, since Python looks in the current folder first.
    """
    return {"PYTHONPATH": str(folder())}


@functools.cache
def folder():
    """The folder that holds the released package. The test is skipped if there is none."""
    git = ["git", "-C", _REPOSITORY]
    lookup = [*git, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    if not shutil.which("git") or subprocess.run(lookup, capture_output=True).returncode:
        pytest.skip(f"Needs git, and a clone whose history has the released commit {COMMIT[:7]}.")
    path = Path(tempfile.mkdtemp(prefix="liteq-released-")).resolve()
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    archive = subprocess.check_output([*git, "archive", COMMIT, "liteq"])
    subprocess.run(["tar", "-x", "-C", path], input=archive, check=True)

    # An installed liteq could win over PYTHONPATH, and would then be tested against itself.
    where = [sys.executable, "-P", "-c", "import liteq; print(liteq.__file__)"]
    imported = subprocess.check_output(where, env={"PYTHONPATH": str(path)}, text=True)
    assert Path(imported.strip()) == path / "liteq" / "__init__.py"
    return path
