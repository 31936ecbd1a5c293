from django.apps import AppConfig
from django.core import checks
from django.db.models.signals import post_migrate

from liteq.contrib.django import _checks, _tables


class LiteqConfig(AppConfig):
    name = "liteq.contrib.django"
    label = "liteq"

    def ready(self) -> None:
        post_migrate.connect(_tables.after_migrate, sender=self)
        checks.register(_checks.of_project)
