"""Reasons why a job is not running, and what an operator can do about each.

A new cause is a value of `Cause`, and a `reason` with its actions. A new kind of action is a value
of `Kind`, a method of `Remedies`, and a case in the dashboard's `_controls.py`.
"""

import os
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from liteq._admin.words import counted
from liteq._client.core import Core
from liteq._store.dsn import without_password
from liteq._util.notation import unquoted

Cause = Literal[
    "time", "parent", "limit", "paused", "no_worker", "queue", "task", "pin", "isolated", "busy",
    "crashes", "next", "running", "overdue", "worker_lost", "done", "dead", "cancelled", "key",
    "sleep", "signal", "children", "result",
    "cancelling", "fair", "batch",
]  # fmt: skip
Kind = Literal[
    "show", "run_now", "retry", "retry_with_parents", "retry_with_dependants", "cancel", "resume",
    "list_running", "start_worker", "doctor", "retry_afresh",
]  # fmt: skip

_FROM_ENVIRONMENT = '"$LITEQ_DSN"'


@dataclass(frozen=True)
class Action:
    """One thing to do: a command in a terminal, and a button or a link on the dashboard."""

    kind: Kind
    subject: int | str | None  # A job's id, or a queue's name.
    label: str
    command: str  # For a shell. It names the store, but never a password.


@dataclass(frozen=True)
class Reason:
    cause: Cause
    text: str
    remedy: str | None = None  # The advice and the actions, as one text.
    advice: str | None = None
    actions: tuple[Action, ...] = ()


def reason(cause: Cause, text: str, *actions: Action, advice: str | None = None) -> Reason:
    parts = [advice, *(f"{action.label}: `{action.command}`." for action in actions)]
    return Reason(cause, text, " ".join(filter(None, parts)) or None, advice, actions)


class Remedies:
    """Makes the actions for one App's store."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def show(self, job: int) -> Action:
        return Action("show", job, f"See job {job}", self.command(f"show {job}"))

    def run_now(self, job: int) -> Action:
        return Action("run_now", job, "Run now", self.command(f"retry {job}"))

    def retry(self, job: int) -> Action:
        return Action("retry", job, "Retry", self.command(f"retry {job}"))

    def retry_with_parents(self, job: int, count: int) -> Action:
        label = f"Retry with the {counted(count)} before it"
        return Action("retry_with_parents", job, label, self.command(f"retry {job} --with-parents"))

    def retry_with_dependants(self, job: int, count: int, *, itself: bool = True) -> Action:
        label = f"Retry {'with ' * itself}the {counted(count)} that it cancelled"
        command = self.command(f"retry {job} --with-dependants")
        return Action("retry_with_dependants", job, label, command)

    def retry_afresh(self, job: int) -> Action:
        command = self.command(f"retry {job} --forget-steps")
        return Action("retry_afresh", job, "Start afresh", command)

    def cancel(self, job: int) -> Action:
        return Action("cancel", job, f"Cancel job {job}", self.command(f"cancel {job}"))

    def resume(self, queue: str) -> Action:
        if queue.startswith("-"):
            command = f"{self.command('resume')} -- {shlex.quote(queue)}"
        else:
            command = self.command(f"resume {shlex.quote(queue)}")
        return Action("resume", queue, "Resume the queue", command)

    def list_running(self) -> Action:
        command = self.command("jobs --state running")
        return Action("list_running", None, "See the running jobs", command)

    def doctor(self) -> Action:
        return Action("doctor", None, "Check the store", self.command("doctor"))

    def start_worker(self, *, queue: str | None = None, slot: int = 0) -> Action:
        # A worker has no --dsn. It uses its App's store, which is LITEQ_DSN if the App names none.
        known = self._core.target or self._dsn == _FROM_ENVIRONMENT
        words = [] if known else [f"LITEQ_DSN={self._dsn}"]
        words += [f"LITEQ_WORKER_INDEX={slot} LITEQ_WORKER_COUNT={slot}"] if slot else []
        words += ["liteq worker", shlex.quote(self._core.target or "MODULE:APP")]
        words += ["--queues", shlex.quote(queue)] if queue else []
        return Action("start_worker", None, "Start a worker", " ".join(words))

    def command(self, words: str) -> str:
        target, schema = self._core.target, self._core.config.schema
        store = f"--app {shlex.quote(target)}" if target else f"--dsn {self._dsn}"
        return f"liteq {words} {store}" + (f" --schema {shlex.quote(schema)}" if schema else "")

    def completed(self, text: str) -> str:
        """A store gives its own commands bare, since it does not know how it was named."""
        bare = r"`liteq (compact|migrate(?: --sql)?)`"
        return re.sub(bare, lambda found: f"`{self.command(found[1])}`", text)

    @cached_property
    def _dsn(self) -> str:
        store = self._core.store
        dsn = store.database.portable_settings().dsn
        if not store.name.startswith("postgresql://"):
            return shlex.quote(dsn if "?" in dsn else store.name)
        shown = without_password(dsn)
        if shown != unquoted(dsn) and dsn == os.environ.get("LITEQ_DSN"):
            return _FROM_ENVIRONMENT
        return shlex.quote(shown)
