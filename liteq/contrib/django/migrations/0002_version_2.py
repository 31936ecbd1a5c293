from typing import Any

from django.db import migrations
from django.db.migrations.operations.base import Operation

from liteq.contrib.django import _tables


class Upgrade(Operation):
    """Unlike RunPython, this shows its statements in `sqlmigrate`."""

    def state_forwards(self, app_label: str, state: Any) -> None:
        """There are no models."""

    def database_forwards(self, app_label: str, editor: Any, *states: Any) -> None:
        _tables.upgrade(editor, since=1)

    def database_backwards(self, app_label: str, editor: Any, *states: Any) -> None:
        """The code for version 1 runs on version 2, so nothing is undone."""

    def describe(self) -> str:
        return "Bring liteq's tables to schema version 2"


class Migration(migrations.Migration):
    dependencies = (("liteq", "0001_initial"),)
    operations = (Upgrade(),)
