"""The manual's links lead somewhere, and its reference is whole."""

import importlib
import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest

from tests.manual.pages import PAGES, ROOT, prose

LINK = re.compile(r"""\]\(<?([^\s)>]+)|^\[[^\]]+\]: +(\S+)|(?:href|src)="([^"]+)""", re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ +(.*)", prose(page)):
        text = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        slug = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def broken_links(page):
    for link in map("".join, LINK.findall(re.sub(r"`[^`]*`", "", prose(page)))):
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (
            url.fragment and target.suffix == ".md" and url.fragment not in anchors(target)
        ):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# What `x=` takes\n```sh\n# Comment\n[no link](code.md)\n```\n"
        "[fine](a.md#what-x-takes) [fine](https://example.com/b.md) `f[0](x)`\n"
        "[file](b.md) [anchor](#comment) ![image](c.png)\n\n[label]: d.md\n"
    )
    assert list(broken_links(page)) == ["b.md", "#comment", "c.png", "d.md"]


@pytest.fixture(scope="module")
def in_reference():
    """Every word that the reference sets as code."""
    code = re.findall(r"`([^`]+)`", prose(ROOT / "docs/reference.md"))
    return set(re.findall(r"[\w-]+", " ".join(code)))


@pytest.mark.parametrize("module", ["liteq", "liteq.admin", "liteq.testing"])
def test_the_reference_has_every_name(module, in_reference):
    assert set(importlib.import_module(module).__all__) - in_reference == set()


@pytest.mark.parametrize(
    "pattern",
    [
        r"variable (\w+)",
        r"command liteq (\w+)",
        r"flag .*? (-[\w-]+)",
        r"dsn \w+ (\w+)",
        r"parameter .*\((\w+)\) option",
        r"(?:def|field|attribute) liteq\.(?:admin\.)?[A-Z]\w+\.([a-z]\w*)",
    ],
)
def test_the_reference_has_every_member_and_setting(pattern, in_reference):
    pinned = (ROOT / "tests/compatibility/public_surface.txt").read_text(encoding="utf-8")
    names = set(re.findall(f"(?m)^{pattern}", pinned))
    assert names
    assert names - in_reference == set()


def test_only_the_reference_has_a_column_of_defaults():
    assert [page.name for page in PAGES if "| Default |" in prose(page)] == ["reference.md"]
