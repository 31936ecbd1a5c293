"""Django's task framework, which has one name from Django 6 and another as a backport."""

from importlib import import_module
from typing import Any

import django

from liteq._errors import ConfigError

BUILT_IN = django.VERSION >= (6,)
_PACKAGE = "django.tasks" if BUILT_IN else "django_tasks"

try:
    task_backends: Any = import_module(_PACKAGE).task_backends
except ModuleNotFoundError as error:
    raise ConfigError(
        f"Django {django.get_version()} has no django.tasks. Upgrade to Django 6, or install "
        "django-tasks 0.12 or later."
    ) from error

base: Any = import_module(f"{_PACKAGE}.base")
signals: Any = import_module(f"{_PACKAGE}.signals")
exceptions: Any = import_module(f"{_PACKAGE}.exceptions")
BaseTaskBackend: Any = import_module(f"{_PACKAGE}.backends.base").BaseTaskBackend
normalize_json: Any = import_module(
    "django.utils.json" if BUILT_IN else "django_tasks.utils"
).normalize_json
