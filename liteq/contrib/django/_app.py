"""The App behind an entry of TASKS."""

import logging
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, Unpack, cast
from zoneinfo import ZoneInfo

from django.apps import apps
from django.conf import settings
from django.core.signals import setting_changed
from django.db import connections
from django.dispatch import receiver
from django.utils.module_loading import module_has_submodule

from liteq._client.app import App
from liteq._client.info import JobInfo
from liteq._client.options import ScheduleOptions
from liteq._client.task import Decorator, Task
from liteq._errors import JobNotFound
from liteq._util.checks import Duration
from liteq.contrib.django import _connections, _results, _tasks
from liteq.contrib.django._api import base, signals
from liteq.contrib.django._failures import LastErrors
from liteq.contrib.django._store import DjangoCore

log = logging.getLogger("liteq")


class DjangoApp(App):
    """Owns the tasks of one entry in TASKS. Django's backends, one for each thread, share it."""

    _core: DjangoCore

    def __init__(self, alias: str) -> None:
        self._core = DjangoCore(alias)
        self._declared: dict[str, Any] = {}  # Django's tasks, by module path.
        self._discovered = False
        self._errors = LastErrors()
        self._zoneless: list[str] = []  # Cron expressions that were given no tz.
        self.around_job(_connections.around_job)
        self.on_dead(self._announce_death)

    def cron(
        self, expr: str, tz: str | ZoneInfo | None = None, **options: Unpack[ScheduleOptions]
    ) -> Decorator:
        schedule = super().cron(expr, "UTC" if tz is None else tz, **options)
        if tz is None and expr != "@hourly" and expr.split()[1:] != ["*"] * 4:
            self._zoneless.append(expr)
        return self._taking_django_tasks(schedule)

    def every(self, seconds: Duration, **options: Unpack[ScheduleOptions]) -> Decorator:
        return self._taking_django_tasks(super().every(seconds, **options))

    def _taking_django_tasks(self, schedule: Callable[[Any], Any]) -> Decorator:
        def decorate(fn: Any) -> Any:
            if not isinstance(fn, base.Task):
                return schedule(fn)
            schedule(self._declare(fn))
            return fn

        return cast(Decorator, decorate)

    def _declare(self, task: Any) -> Task[..., Any, Any]:
        """Register a task when it is first seen. Its `using` variants share that definition."""
        name, core = task.module_path, self._core
        known = self._declared.get(name)
        if known is None or known.func is not task.func:
            if known:  # Its module was reloaded.
                core.definitions = {k: d for k, d in core.definitions.items() if d.name != name}
            runner = _tasks.runner_of(task, self._result, self._errors)
            self.task(runner, **_tasks.options_of(task, core.task_defaults))
            self._declared[name] = task
        return self.ref(name)

    def _discover(self) -> None:
        """Import the modules that the project names. The store has no say in which."""
        if self._discovered:
            return
        self._core.import_includes()
        if isinstance(urls := getattr(settings, "ROOT_URLCONF", None), str):
            import_module(urls)  # For tasks that are declared beside views.
        names = [
            f"{config.name}.tasks"
            for config in apps.get_app_configs()
            if module_has_submodule(config.module, "tasks")
        ]
        for module in map(import_module, [*names, *self._core.config.include]):
            for value in list(vars(module).values()):
                # Another backend's tasks can come here too, by `using(backend=…)`.
                if issubclass(type(value), base.Task):
                    self._declare(value)
        self._discovered = True
        self._warn_of_time_zone()

    def _warn_of_time_zone(self) -> None:
        """Celery follows TIME_ZONE, so its users will expect that."""
        if self._zoneless and settings.TIME_ZONE not in ("UTC", "Etc/UTC"):
            log.warning(
                "The schedule %s runs by UTC, and not by TIME_ZONE (%s). Give cron() "
                'tz=settings.TIME_ZONE, or tz="UTC" if that is meant.',
                *(", ".join(map(repr, self._zoneless)), settings.TIME_ZONE),
            )

    def _result(self, job_id: int) -> Any:
        state, row = self.job(job_id)._row()
        if row.task not in self._core.definitions:
            self._discover()
        definition = self._core.definition(row.task)
        if (task := self._declared.get(definition.name)) is None:
            raise JobNotFound(
                f"Job {job_id} is of {row.task!r}, which is not a Django task of this project. "
                "Read it with get_app().job(id)."
            )
        return _results.stored_result(task, definition, self._core.alias, state, row)

    def _announce_death(self, info: JobInfo) -> None:
        """Only here is a failure known to be final, be it an error, a timeout or a crash."""
        if self._core.definition(info.task).name in self._declared:
            try:
                result = self._result(info.id)
                send = partial(signals.task_finished.send_robust, task_result=result)
                self._errors.while_handling(info, partial(send, _tasks.sender(result)))
            finally:
                if self._core.owns_threads:
                    connections.close_all()  # Those that a receiver opened in this passing thread.


_apps: dict[str, DjangoApp] = {}


def app_of(alias: str) -> DjangoApp:
    return _apps.get(alias) or _apps.setdefault(alias, DjangoApp(alias))


def get_app(alias: str = "default") -> App:
    """The App of an entry in TASKS: for schedules, hooks, metrics and liteq's own tasks."""
    return app_of(alias)


@receiver(setting_changed)
def _follow_settings(*, setting: str, **kwargs: object) -> None:
    # Django's own receiver was connected first, and has reloaded the setting.
    if setting == "TASKS":
        for app in _apps.values():
            app._core.read_settings()
