import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# No public signature comes from the skipped modules, and they would take most of the time.
CONFIG = """
[mypy]
strict = True
follow_imports = silent
[mypy-liteq._store.*,liteq._codec.*,liteq._worker.main_loop,liteq._worker.waking]
follow_imports = skip
[mypy-liteq._admin.*,liteq._schedules.file,anyio.*,msgspec.*,croniter.*,yaml.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


def test_types_flow_through_the_api_and_mistakes_fail_the_checker(tmp_path):
    """Strict mode reports an ignore comment whose mistake it has not found."""
    (tmp_path / "mypy.ini").write_text(CONFIG)
    options = ["--config-file", tmp_path / "mypy.ini", "--cache-dir", tmp_path / "cache"]
    mypy = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "tests/typing/usage.py"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert mypy.stdout == "Success: no issues found in 1 source file\n", mypy.stdout + mypy.stderr
