import os
import sys
from importlib.util import find_spec

NEEDED = "asyncpg awa huey pgqueuer psutil psycopg tabulate taskito uvicorn uvloop"

if missing := [name for name in NEEDED.split() if find_spec(name) is None]:
    sys.exit(f"The benchmarks need {', '.join(missing)}. Run `pip install -e '.[bench]'`.")
elif os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    # Without cached bytecode, import time and memory would be mostly the compiler's.
    # Child processes inherit the flag from the interpreter, so it has to start again.
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
else:
    from benchmarks.cli import main

    main(prog_name="python -m benchmarks")
