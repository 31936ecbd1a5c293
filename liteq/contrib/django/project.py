"""The project's Apps with their tasks loaded, for whatever takes "module:attribute".

`liteq.contrib.django.project:default` is the App of TASKS["default"].
"""

import django
from django.apps import apps

from liteq._client.app import App
from liteq.contrib.django import _settings
from liteq.contrib.django._app import app_of

if not apps.ready:
    django.setup()


_failures: dict[str, Exception] = {}


def _load(alias: str) -> None:
    try:
        app = app_of(alias)
        app._discover()
    except Exception as error:  # One entry's mistake must not stop another's workers.
        _failures[alias] = error
    else:
        globals()[alias] = app


def __getattr__(name: str) -> App:
    if name not in _failures:
        raise AttributeError(f"TASKS has no entry {name!r} with liteq's backend.")
    if isinstance(error := _failures[name], AttributeError):  # It would read as a missing entry.
        raise ImportError(f"The tasks of TASKS[{name!r}] cannot be imported: {error}") from error
    raise error


for _alias in _settings.aliases():
    _load(_alias)
