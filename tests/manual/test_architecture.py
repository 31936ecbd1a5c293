"""The page on architecture names only what exists."""

import ast
import re
import tomllib

import pytest

from tests.manual.pages import ROOT, prose

PACKAGE = ROOT / "liteq"
PAGE = prose(ROOT / "docs/architecture.md")


def code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def is_path(span):
    return "/" in span or span.endswith((".py", ".toml"))


def defined_in(source):
    """A module's classes and functions, and as `Class.member` its methods and attributes."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node.name
        if isinstance(node, ast.ClassDef):
            members = re.findall(r"(?:def |self\.)(\w+)", ast.unparse(node))
            yield from (f"{node.name}.{member}" for member in members)


@pytest.fixture(scope="module")
def missing():
    """Finds the code spans of a text that name nothing in the repository."""
    sources = [path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")]
    defined = {name for source in sources for name in defined_in(source)}
    words = set(re.findall(r"liteq-\w+|\w+", " ".join(sources)))

    def exists(span):
        if is_path(span):
            return (PACKAGE / span).exists() or (ROOT / span).exists()
        return span in (defined if re.match(r"[A-Z][a-z]", span) else words)

    return lambda text: [span for span in code_spans(text) if not exists(span)]


def test_every_file_and_name_exists(missing):
    assert missing(PAGE) == []


def test_a_stale_name_is_noticed(missing):
    stale = ["_backends/base.py", "Solitude", "Store.exchange", "ring_the_bell"]
    assert missing(" ".join(f"`{span}`" for span in ["Store.now", *stale])) == stale


def test_each_step_of_the_walk_is_in_the_file_that_it_names():
    steps = re.findall(r"(?m)^\| \d+ \| `(.+?)` \| (.*)", PAGE)
    assert len(steps) >= 10
    for path, text in steps:
        defined = set(defined_in((PACKAGE / path).read_text(encoding="utf-8")))
        functions = {span for span in code_spans(text) if not re.fullmatch(r"[A-Z]\w+", span)}
        assert functions, path
        assert functions <= defined, path


def test_the_layers_are_in_the_order_of_the_import_contract():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    depth = {name: at for at, layer in enumerate(layers) for name in re.findall(r"\w+", layer)}
    del depth["_pytest_plugin"]
    table = PAGE.partition("## Layers")[2].partition("\n## ")[0]
    listed = re.findall(r"`(\w+)", " ".join(re.findall(r"(?m)^\| (`.*?) \|", table)))
    assert set(listed) == set(depth)
    assert listed == sorted(listed, key=depth.get)
