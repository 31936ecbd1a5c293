"""What a view is given and returns, and the templates that make HTML of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from liteq._admin import words
from liteq._admin.filters import read_filter, read_items, read_states
from liteq._client.app import App
from liteq._errors import ConfigError
from liteq._model.reports import JobFilter
from liteq._store.census import Census
from liteq._util.checks import integer
from liteq._util.notation import parse_integer
from liteq._util.text import printable, split_by_direction
from liteq.contrib.web._controls import control

FILTERS = (
    *("state", "queue", "task", "tag", "error", "error_containing", "containing"),
    *("unique_key", "parent", "metadata"),
)

_OWN_PAGE = re.compile(r"/(\w[\w/]*)?(\?[\w%&=+.~-]*)?", re.ASCII)


@dataclass(frozen=True)
class Visit:
    """One request, as a view is given it."""

    app: App
    path: Mapping[str, str]
    fields: Mapping[str, str]  # The query of a GET, or the form of a POST.
    last_list: str  # The list of jobs that this browser saw last, with its filter.
    census: Census

    def back(self, default: str) -> str:
        """The page that the form or link was on, with its query."""
        return own_page(self.fields.get("back", ""), default)

    @property
    def filters(self) -> dict[str, str]:
        return {name: self.fields[name] for name in FILTERS if self.fields.get(name, "").strip()}

    @property
    def where(self) -> JobFilter:
        typed = self.filters | {n: self.fields[n] for n in ("before", "above") if n in self.fields}
        given: dict[str, object] = dict(typed)
        for name in typed.keys() & {"before", "above", "parent"}:
            given[name] = read_id(typed[name].strip().removeprefix("#"))
        if "state" in typed:
            given["state"] = read_states([typed["state"]])
        if "metadata" in typed:
            given["metadata"] = read_items([typed["metadata"]], "The metadata")
        return read_filter(given)


@dataclass(frozen=True)
class Page:
    template: str
    context: dict[str, Any]
    status: int = 200


@dataclass(frozen=True)
class Redirect:
    path: str
    notice: str = ""


def own_page(path: str, default: str) -> str:
    """A path that came from the browser must not lead a redirect to another site."""
    return path if _OWN_PAGE.fullmatch(path) else default


def read_page(text: str) -> int:
    return integer(parse_integer(text, "page"), "page", least=1)


def read_id(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise ConfigError(f"{text!r:.80} is not a job's id. Give a whole number.")
    return int(text)


def render(page: Page, *, root: str, **common: object) -> str:
    def url(path: str, **query: object) -> str:
        given = {name: value for name, value in query.items() if value is not None}
        return f"{root}{path}?{urlencode(given)}" if given else f"{root}{path}"

    template = _templates.get_template(f"{page.template}.html")
    return template.render(page.context, url=url, **common)


def _as_text(value: object) -> Markup:
    """Spell out characters that hide or reorder text, and isolate what reads right to left.

    An attribute can hold no tags, so a user's text goes into one through the filter `e`.
    """
    if isinstance(value, Markup):
        return value
    parts = enumerate(split_by_direction(printable(str(value), keep="\n\t")))
    return Markup().join(Markup("<bdi>{}</bdi>").format(p) if at % 2 else p for at, p in parts)


def _with_code(text: str) -> Markup:
    """Show the commands that a remedy puts between backticks as code."""
    parts = enumerate(map(_as_text, printable(text).split("`")))
    return Markup().join(Markup("<code>{}</code>").format(p) if at % 2 else p for at, p in parts)


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"words": words, "control": control}
_templates.filters |= {"number": "{:,}".format, "with_code": _with_code}
