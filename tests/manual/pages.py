"""The pages of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    *(ROOT / folder / "README.md" for folder in ("", "examples", "benchmarks", "tests/campaign")),
    *sorted((ROOT / "docs").rglob("*.md")),
]


def prose(page):
    """A page without its blocks of code."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))
