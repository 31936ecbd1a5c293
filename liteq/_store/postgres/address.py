"""From a DSN to connection parameters, and to a name that is safe to show."""

import math
import os
import re
from dataclasses import dataclass, field
from itertools import cycle
from urllib.parse import unquote

import psycopg
from msgspec.structs import replace
from psycopg.conninfo import conninfo_to_dict

from liteq._errors import ConfigError, did_you_mean
from liteq._model.settings import Pooler, StoreSettings
from liteq._store.dsn import SHARED_OPTIONS, Tuning, read_timeout, take_tuning
from liteq._util.checks import label, one_of, seconds
from liteq._util.notation import refuse_placeholder, unquoted

_DEFAULTS = {
    "connect_timeout": "5",
    "fallback_application_name": "liteq",
    # A NAT forgets an idle flow in minutes, and the system's first keepalive comes after two hours.
    "keepalives_idle": "60",
    "keepalives_interval": "10",
}
_OURS = ("schema", "pgbouncer", *SHARED_OPTIONS)
_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
# For options that other clients put in a shared DATABASE_URL.
_ADVICE = {
    **dict.fromkeys(
        ("pool", "pool_size", "pool_max_conns", "connection_limit"),
        "Remove it, and give the App pool_size=.",
    ),
    **dict.fromkeys(("currentSchema", "search_path"), "Write ?schema=NAME."),
}


@dataclass(frozen=True)
class Address:
    name: str
    tuning: Tuning
    params: dict[str, str] = field(repr=False)
    schema: str | None = None
    pooler: Pooler = False

    @property
    def follows_primary(self) -> bool:
        return self.params.get("target_session_attrs") in ("read-write", "primary")


def with_dsn_options(settings: StoreSettings) -> StoreSettings:
    """The settings, with the schema and the pooler that the DSN may name."""
    address = parse(settings.dsn)
    if address.schema and settings.schema not in (None, address.schema):
        raise ConfigError(
            f"The DSN names the schema {address.schema!r}, and schema= or --schema names "
            f"{settings.schema!r}. Keep one."
        )
    return replace(
        settings, schema=settings.schema or address.schema, pooler=settings.pooler or address.pooler
    )


def parse(dsn: str) -> Address:
    location, _, query = unquoted(dsn).partition("://")[2].partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    ours = {key: unquote(value) for key, _, value in pairs if key in _OURS}
    theirs = "&".join("".join(pair) for pair in pairs if pair[0] not in _OURS)
    # With no slash before it, libpq takes an @ in the query for the end of a user's name.
    params = _read(f"postgresql://{location}{'' if '/' in location else '/'}?{theirs}")
    # An unescaped @, / or ? splits a password, and a part of it would then be shown as a host.
    if (
        params is None
        or "@" in params.get("host", "")[1:] + location.partition("/")[2]
        or ("@" in query and ":" in location and "@" not in location)
        or not re.fullmatch(r"[\d,]*", params.get("port", ""))
    ):
        # Nothing is quoted that could be a part of a password.
        if "@" not in query and "password" not in query and location.count("@") <= 1:
            refuse_placeholder(location.rpartition("@")[2], "The Postgres DSN")
            _refuse_unknown([key for key, equals, _ in pairs if equals and key not in _OURS])
        raise ConfigError(
            "The Postgres DSN cannot be read. Write postgresql://user:password@host:5432/database, "
            "percent-encode any @ / ? or % in the password, and check the options' spelling."
        )
    user = f"{params['user']}@" if "user" in params else ""
    name = f"postgresql://{user}{_hosts(params)}/{params.get('dbname', '')}"
    for part in ("host", "user", "dbname"):
        if "${" in params.get(part, "") or "$(" in params.get(part, ""):
            refuse_placeholder(params[part], "The Postgres DSN")
    if params.get("connect_timeout", "")[-1:].isalpha():  # libpq takes only whole seconds.
        timeout = seconds(
            read_timeout(params["connect_timeout"], "connect_timeout"), "connect_timeout"
        )
        params["connect_timeout"] = str(math.ceil(timeout))
    refuse_placeholder(ours.get("schema", ""), "The Postgres DSN")
    schema = label(ours["schema"], "schema") if "schema" in ours else None
    said = one_of(ours.get("pgbouncer", "false").lower(), "pgbouncer", *_TRUE, *_FALSE, "never")
    pooler: Pooler = "never" if said == "never" else said in _TRUE
    if _names_several_hosts(params):  # libpq would take the first that answers, even a standby.
        wanted = os.environ.get("PGTARGETSESSIONATTRS") or "read-write"
        params.setdefault("target_session_attrs", wanted)
    params = _DEFAULTS | params | {"client_encoding": "UTF8"}
    return Address(name, take_tuning(ours), params, schema, pooler)


def _hosts(params: dict[str, str]) -> str:
    """As a URL has them. libpq gives hosts and ports as two lists, and one port serves all."""
    pairs = zip(params.get("host", "").split(","), cycle(params.get("port", "").split(",")))
    return ",".join(f"{host}:{port}" if port else host for host, port in pairs)


def _names_several_hosts(params: dict[str, str]) -> bool:
    lists = (params.get(key) or os.getenv(f"PG{key.upper()}", "") for key in ("host", "hostaddr"))
    return any("," in hosts for hosts in lists)


def _refuse_unknown(keys: list[str]) -> None:
    known = [*_OURS, *(option.keyword.decode() for option in psycopg.pq.Conninfo.parse(b""))]
    for key in keys:
        # libpq also takes a few that it does not list, such as ssl=true.
        if key not in known and _read(f"postgresql:///?{key}=true") is None:
            advice = _ADVICE.get(key) or did_you_mean(key, known)
            if advice.startswith("Choose"):
                advice = f"Remove it: the options are libpq's, and {', '.join(_OURS)}."
            raise ConfigError(f"A Postgres DSN has no option {key!r:.80}. {advice}")


def _read(url: str) -> dict[str, str] | None:
    # libpq's own complaint quotes the URL, password and all, so it is not kept as a cause.
    try:
        return {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):
        return None
