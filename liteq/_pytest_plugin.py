"""The `liteq_sandbox` fixture. Every pytest run loads this module, so it imports little."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest


@pytest.fixture
def liteq_sandbox() -> Iterator[Callable[..., Any]]:
    """Call it with an App for an open `liteq.testing.Sandbox`, which lasts until the test ends.

    For Django's sandbox, give the alias of an entry in TASKS, or nothing for "default".
    """
    with ExitStack() as stack:
        yield lambda app="default", **options: stack.enter_context(_sandbox(app, options))


def _sandbox(app: Any, options: dict[str, Any]) -> Any:
    if isinstance(app, str) and "django" in sys.modules:
        from liteq.contrib.django import testing

        return testing.Sandbox(app, **options)
    from liteq.testing import Sandbox

    return Sandbox(app, **options)
