"""Warnings about what a sandbox lets pass, and a real store or worker would not."""

import os
import sys
import warnings
from contextlib import suppress

from liteq._client.config import Config
from liteq._client.definition import Definition
from liteq._errors import ConfigError
from liteq._model.job import Outcome
from liteq._store import callers
from liteq._store.sqlite import location
from liteq._store.sqlite.borrowed import driver_of
from liteq._worker.attempt import Attempt


def warn(message: str) -> None:
    """It is shown even where warnings are errors: inside a job, that would pass for a failure."""
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    except RuntimeWarning as warning:
        warnings.showwarning(warning, RuntimeWarning, "liteq.testing", 0)


def check_driver(config: Config, connection: object) -> None:
    """A store on SQLite takes one driver's connections. Tests may replace any other database."""
    if config.dsn is None and not os.environ.get("LITEQ_DSN"):
        return
    with suppress(ConfigError):  # The store is not on SQLite.
        ours = location.parse(config.store_settings().dsn).driver or "apsw"
        if callers.is_postgres(connection) or driver_of(connection, "a sandbox") != ours:
            warn(
                f"connection= is a {callers.describe(connection)}, which the App's real store "
                f"would refuse: it is a SQLite file that is opened with {ours}. Give the App your "
                "database's DSN, with ?driver=sqlite3 for sqlite3, aiosqlite or SQLAlchemy."
            )


def check_attempt(attempt: Attempt, outcome: Outcome) -> None:
    definition, timeout = attempt.definition, attempt.timeout
    if not definition.in_child_process:
        return
    if not _importable(definition):
        warn(
            f'{definition.name} has executor="process", and is not at the top level of a module. '
            "A worker's child process can run it only if importing that module registers it."
        )
    if timeout is not None and outcome.verdict == "done" and outcome.duration > timeout:
        warn(
            f"{definition.name} took {outcome.duration:.3g} s. A worker would have killed its "
            f"process at its timeout of {timeout:g} s."
        )


def _importable(definition: Definition) -> bool:
    module = sys.modules.get(getattr(definition.fn, "__module__", ""))
    local = "<locals>" in getattr(definition.fn, "__qualname__", "")
    return hasattr(module, "__file__") and not local
