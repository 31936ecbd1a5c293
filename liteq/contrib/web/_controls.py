"""The button or link for each kind of action that a remedy can have."""

from dataclasses import dataclass, field
from typing import assert_never

from liteq._admin.remedies import Action
from liteq._model.job import State


@dataclass(frozen=True)
class Control:
    path: str
    fields: dict[str, object] = field(default_factory=dict)
    posts: bool = False  # A button. Otherwise it is a link.
    changes: bool = False  # It leads to a change, and so is not for a read-only dashboard.
    in_shell: bool = False  # The page cannot do it, so it shows the command beside the link.
    label: str | None = None  # In place of the action's.


def control(action: Action, state: State | None = None) -> Control:
    """`state` is that of the job on the page. A retry is void if the job has left it since."""
    subject = action.subject
    match action.kind:
        case "show":
            return Control(f"/jobs/{subject}")
        case "retry" | "run_now":
            return Control(f"/jobs/{subject}/retry", {"state": state}, posts=True, changes=True)
        case "retry_with_parents" | "retry_with_dependants":
            return Control("/confirm/retry", {"id": subject}, changes=True)
        case "retry_afresh":
            return Control("/confirm/afresh", {"id": subject}, changes=True)
        case "cancel":
            return Control("/confirm/cancel", {"id": subject}, changes=True)
        case "resume":
            return Control("/queues/resume", {"name": subject}, posts=True, changes=True)
        case "list_running":
            return Control("/jobs", {"state": "running"})
        case "doctor":
            return Control("/doctor")
        case "start_worker":
            return Control("/workers", in_shell=True, label="See the workers")
        case _:
            assert_never(action.kind)
