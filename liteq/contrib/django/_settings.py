"""Reading an entry of the TASKS setting."""

from dataclasses import dataclass
from typing import Any

from django.db import connections
from django.utils.module_loading import import_string

from liteq._client.config import AppOptions, Config
from liteq._client.options import SETTINGS, allowed
from liteq._errors import ConfigError, did_you_mean, refuse_unknown
from liteq.contrib.django._api import task_backends


@dataclass(frozen=True)
class Entry:
    config: Config
    database: str | None
    task_defaults: dict[str, Any]


def aliases() -> list[str]:
    """The entries of TASKS that liteq serves."""
    return [alias for alias in task_backends.settings if _is_ours(alias)]


def databases() -> list[object]:
    """The aliases in DATABASES that hold a store, even if an entry has other mistakes."""
    return [task_backends.settings[name].get("OPTIONS", {}).get("database") for name in aliases()]


def _is_ours(alias: str) -> bool:
    try:
        return hasattr(import_string(task_backends.settings[alias]["BACKEND"]), "_is_liteq")
    except Exception:  # Django reports a broken entry to whoever uses it.
        return False


def read(alias: str) -> Entry:
    where = f"TASKS[{alias!r}]"
    if not _is_ours(alias):
        raise ConfigError(f'{where} needs "BACKEND": "liteq.contrib.django.Backend".')
    given = dict(task_backends.settings[alias].get("OPTIONS", {}))
    refuse_unknown(
        given, ["database", "dsn", *allowed(SETTINGS), *AppOptions.__annotations__], where
    )
    database = given.pop("database", None)
    if database is not None:
        _check_database(where, database, given)
    defaults = {option: given.pop(option) for option in allowed(SETTINGS) if option in given}
    dsn = given.pop("dsn", None)
    app_options: Any = given
    return Entry(Config().updated(dsn, app_options), database, defaults)


def _check_database(where: str, database: str, others: dict[str, Any]) -> None:
    if not isinstance(database, str) or database not in connections:
        advice = did_you_mean(database, connections)
        raise ConfigError(f"{where} names {database!r}, which is not in DATABASES. {advice}")
    if (vendor := connections[database].vendor) not in ("sqlite", "postgresql"):
        raise ConfigError(
            f"{where} names a {vendor} database, and liteq needs SQLite or Postgres. Give it a "
            'store of its own with "dsn".'
        )
    for option in ("dsn", "schema", "migrate"):
        if option in others:
            raise ConfigError(
                f'{where} has both "database" and "{option}", but DATABASES and `manage.py '
                f'migrate` decide where the tables are. Remove "{option}".'
            )
