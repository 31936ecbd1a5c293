"""Numbered migrations, and the rule for which code may use which schema."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from liteq._errors import SchemaError

VERSION = 2


def statements(folder: Path, since: int) -> list[str]:
    """The statements of the files after version `since`. A semicolon at a line's end ends one."""
    files = [path for path in sorted(folder.glob("*.sql")) if int(path.name[:4]) > since]
    scripts = (path.read_text(encoding="utf-8") for path in files)
    return [part.strip() for text in scripts for part in re.split(r";\n", text) if part.strip()]


def tables(statements: Iterable[str]) -> list[str]:
    """The tables that these statements create."""
    return [name for text in statements for name in re.findall(r"CREATE TABLE (\w+)", text)]


def version_of(meta: Mapping[str, str], store: str) -> int:
    """The schema's version, 0 for none. A newer one is fine if it still admits this code."""
    version = int(meta.get("version", 0))
    if int(meta.get("oldest_code", 0)) > VERSION:
        raise SchemaError(
            f"{store} has schema version {version}, and this liteq is too old for it: it knows "
            f"version {VERSION}, and {meta['oldest_code']} or later is needed. Upgrade liteq-jobs."
        )
    return version


def require_current(meta: Mapping[str, str], store: str) -> None:
    version = version_of(meta, store)
    if version < VERSION:
        found = f"has schema version {version}, not {VERSION}" if version else "has no liteq tables"
        raise SchemaError(
            f"{store} {found}. Run `liteq migrate`, or give the output of `liteq migrate --sql` "
            "to your own migration tool."
        )
