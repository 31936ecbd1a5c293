"""The class that TASKS names."""

from typing import Any

from django.utils import timezone

from liteq._errors import JobNotFound
from liteq.contrib.django import _checks, _results
from liteq.contrib.django._api import BaseTaskBackend, exceptions, signals
from liteq.contrib.django._app import app_of


class TaskResultDoesNotExist(exceptions.TaskResultDoesNotExist, JobNotFound):
    """Django's error, and liteq's."""


class Backend(BaseTaskBackend):
    """Django's way into liteq. It keeps no state: that is in the `DjangoApp` of its alias."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    _is_liteq = True

    def validate_task(self, task: Any) -> None:
        # Django calls this for every task that is declared, which is how we come to know them.
        super().validate_task(task)
        app_of(self.alias)._declare(task)

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        result = _results.new_result(task, args, kwargs, self.alias)
        run_at = task.run_after
        if run_at is not None and timezone.is_naive(run_at):
            run_at = timezone.make_aware(run_at)
        app = app_of(self.alias)
        app._core.connect()
        job = (
            app.ref(task.module_path)
            .using(queue=task.queue_name, priority=int(task.priority), run_at=run_at)
            .enqueue(*result.args, **result.kwargs)
        )
        if job.duplicate:
            return app._result(job.id)
        _results.amend(result, id=str(job.id), enqueued_at=_results.enqueued_at(job))
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        text = str(result_id)
        if not (text.isascii() and text.isdigit() and len(text) < 19):
            raise TaskResultDoesNotExist(f"{text!r:.80} is not a job's id. Give a result's `id`.")
        app = app_of(self.alias)
        app._core.connect()
        try:
            return app._result(int(text))
        except JobNotFound as error:
            raise TaskResultDoesNotExist(*error.args) from None

    def check(self, **kwargs: Any) -> list[Any]:
        return _checks.of_entry(self.alias)


Backend.__module__ = "liteq.contrib.django"
