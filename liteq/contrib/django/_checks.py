"""Django's system checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.apps import apps
from django.core import checks
from django.db import connections

from liteq._errors import LiteqError
from liteq._worker.options import resolve
from liteq.contrib.django import _settings
from liteq.contrib.django._api import BUILT_IN, task_backends

_DEFAULT_POOL_SIZE = 4  # psycopg_pool's min_size, which is also its max_size unless that is set.

_concurrency: ContextVar[int | None] = ContextVar("liteq_concurrency", default=None)


def of_project(**kwargs: object) -> list[Any]:
    aliases = _settings.aliases()
    found = _small_pools() if aliases else []
    # The backport asks each backend for its checks only if it is an installed app.
    if not (BUILT_IN or apps.is_installed("django_tasks")):
        found += [message for alias in aliases for message in of_entry(alias)]
    return found


def of_entry(alias: str) -> list[Any]:
    try:
        database = _settings.read(alias).database
    except LiteqError as error:
        return [checks.Error(str(error), id="liteq.E001")]
    if database is None or connections[database].vendor != "sqlite":
        return []
    mode = connections.settings[database]["OPTIONS"].get("transaction_mode") or ""
    if mode.upper() in ("IMMEDIATE", "EXCLUSIVE"):
        return []
    warning = checks.Warning(
        f"Workers write to DATABASES[{database!r}], so an atomic() block that reads before it "
        'writes can fail with "database is locked".',
        hint='Add "OPTIONS": {"transaction_mode": "IMMEDIATE"} to that database.',
        id="liteq.W001",
    )
    return [warning]


@contextmanager
def for_concurrency(flag: object) -> Iterator[None]:
    """Have the checks go by a command's --concurrency. The worker refuses a bad one later."""
    outer = _concurrency.set(int(str(flag)) if str(flag).isdecimal() else None)
    try:
        yield
    finally:
        _concurrency.reset(outer)


@contextmanager
def without_broken_entries() -> Iterator[dict[str, Exception]]:
    """Hide the entries of TASKS that cannot be loaded, since Django's own check raises on them."""
    entries, broken = task_backends.settings, {}
    for alias in entries:
        try:
            task_backends[alias]
        except Exception as error:
            broken[alias] = error
    task_backends.settings = {alias: entries[alias] for alias in entries if alias not in broken}
    try:
        yield broken
    finally:
        task_backends.settings = entries


def _small_pools() -> list[Any]:
    """A job keeps its ORM connection until it ends, whichever database the store is in."""
    try:
        concurrency = resolve({"concurrency": _concurrency.get()}).concurrency
    except LiteqError:  # It concerns only workers, which report it.
        return []
    return [
        checks.Warning(
            f"DATABASES[{database!r}] has a pool of {size} connections, and a worker runs "
            f"{concurrency} jobs at once. Those that wait too long for one fail with PoolTimeout.",
            hint=f'Set "pool": {{"max_size": {concurrency}}} or more in its OPTIONS, or set '
            f"LITEQ_CONCURRENCY={size}.",
            id="liteq.W002",
        )
        for database, entry in connections.settings.items()
        if (size := _pool_size(entry)) and size < concurrency
    ]


def _pool_size(entry: dict[str, Any]) -> int | None:
    pool = entry["OPTIONS"].get("pool")
    if not pool or "oracle" in entry["ENGINE"]:  # Oracle's pool has other options.
        return None
    given = pool if isinstance(pool, dict) else {}
    return int(given.get("max_size") or given.get("min_size", _DEFAULT_POOL_SIZE))
