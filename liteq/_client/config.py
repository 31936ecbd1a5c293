"""An App's options."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

from liteq._errors import ConfigError, refuse_unknown
from liteq._model.settings import Pooler, StoreSettings
from liteq._util.checks import Duration, integer, label, names, one_of, seconds

Dsn = str | os.PathLike[str]

# Both databases stop at about 1 GB for a value, and escaping can enlarge one on its way there.
_LARGEST_PAYLOAD = 256 * 2**20


class AppOptions(TypedDict, total=False):
    durability: Literal["normal", "full"]
    keep: Duration
    keep_dead: Duration | None
    migrate: bool | None
    include: Sequence[str]
    max_payload: int
    schema: str | None
    pool_size: int
    pooler: bool | Literal["never"]


@dataclass(frozen=True)
class Config:
    """An App's options, checked and with their defaults."""

    dsn: str | None = field(default=None, repr=False)
    durability: str = "normal"
    keep: float = 86400.0
    keep_dead: float | None = None
    migrate: bool | None = None
    include: tuple[str, ...] = ()
    max_payload: int = 16 * 2**20
    schema: str | None = None
    pool_size: int = 10
    pooler: Pooler = False

    def updated(self, dsn: Dsn | None, options: AppOptions) -> "Config":
        refuse_unknown(options, AppOptions.__annotations__, "App")
        changes = {option: _check(option, value) for option, value in options.items()}
        if dsn is not None:
            if not isinstance(dsn, str | os.PathLike):
                raise ConfigError(f"The DSN is a {type(dsn).__name__}. Give a str or a path.")
            changes["dsn"] = os.fsdecode(dsn)
        return replace(self, **changes)

    def store_settings(self) -> StoreSettings:
        dsn = self.dsn if self.dsn is not None else os.environ.get("LITEQ_DSN") or "liteq.db"
        others = (option for option in StoreSettings.__struct_fields__ if option != "dsn")
        return StoreSettings(dsn, **{option: getattr(self, option) for option in others})


def _check(option: str, value: Any) -> Any:
    if value is None and option in ("keep_dead", "migrate", "schema"):
        return None
    match option:
        case "durability":
            return one_of(value, option, "normal", "full")
        case "keep" | "keep_dead":
            return seconds(value, option)
        case "include":
            return tuple(label(module, option) for module in names(value))
        case "schema":
            return label(value, option)
        case "max_payload" if integer(value, option, least=1) > _LARGEST_PAYLOAD:
            raise ConfigError(f"max_payload={value} is too large. The most is {_LARGEST_PAYLOAD}.")
        case "max_payload" | "pool_size":
            return integer(value, option, least=1)
        case "pooler" if value == "never":
            return value
    if not isinstance(value, bool):
        choices = 'True, False or "never"' if option == "pooler" else "True or False"
        raise ConfigError(f"{option}={value!r} cannot be used. Give {choices}.")
    return value
