"""The types of `app.admin` and of what it returns, for annotations."""

from liteq._admin import Admin
from liteq._admin.bulk import Changes
from liteq._admin.remedies import Action, Reason
from liteq._admin.schedules import ScheduleInfo
from liteq._admin.status import DeadGroup, QueueInfo, Status, WorkerInfo
from liteq._admin.tasks import TaskStats
from liteq._admin.timeline import Event
from liteq._admin.workflow import Workflow, WorkflowJob
from liteq._model.job import State
from liteq._store.diagnostics import Check

__all__ = [
    "Action",
    "Admin",
    "Changes",
    "Check",
    "DeadGroup",
    "Event",
    "QueueInfo",
    "Reason",
    "ScheduleInfo",
    "State",
    "Status",
    "TaskStats",
    "WorkerInfo",
    "Workflow",
    "WorkflowJob",
]
