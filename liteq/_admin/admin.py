import os
from typing import Any, Unpack

from liteq._admin import bulk, details, doctor, schedules, status
from liteq._admin.bulk import Changes
from liteq._admin.explain import explain
from liteq._admin.filters import Filter, Order, is_ascending, read_filter
from liteq._admin.remedies import Reason
from liteq._admin.schedules import ScheduleInfo
from liteq._admin.status import DeadGroup, Status
from liteq._admin.tasks import USUAL_SPAN, TaskStats, read_span, task_stats
from liteq._admin.timeline import Event, timeline
from liteq._admin.workflow import Workflow
from liteq._client.core import Core
from liteq._client.info import JobInfo
from liteq._client.job import Job, job_id
from liteq._errors import ConfigError
from liteq._store.diagnostics import Check
from liteq._util.checks import MAX_INT, Duration, integer, seconds
from liteq._util.threads import off_loop

Path = str | os.PathLike[str]


class Admin:
    """Reports on an App's store, and changes many jobs at once."""

    def __init__(self, core: Core) -> None:
        self._core = core

    # Looking.

    def status(self) -> Status:
        """The counts, the queues and the live workers."""
        return status.status(self._core.store)

    async def astatus(self) -> Status:
        return await off_loop(self.status)

    def tasks(self, *, over: Duration = USUAL_SPAN) -> list[TaskStats]:
        """Each task's rate, failures and times, over the last minute to the last hour."""
        return task_stats(self._core.store, read_span(over, "over"))

    async def atasks(self, *, over: Duration = USUAL_SPAN) -> list[TaskStats]:
        return await off_loop(self.tasks, over=over)

    def jobs(
        self, *, limit: int = 50, order: Order = "newest", **where: Unpack[Filter]
    ) -> list[JobInfo]:
        """Matching jobs.

        For the next page, pass the last id as `before`, or as `above` with order="oldest".
        """
        return details.listing(
            self._core, read_filter(where), _limit(limit), ascending=is_ascending(order)
        )

    async def ajobs(
        self, *, limit: int = 50, order: Order = "newest", **where: Unpack[Filter]
    ) -> list[JobInfo]:
        return await off_loop(self.jobs, limit=limit, order=order, **where)

    def count(self, **where: Unpack[Filter]) -> int:
        """How many jobs match."""
        return self._core.store.reports.count(read_filter(where))

    async def acount(self, **where: Unpack[Filter]) -> int:
        return await off_loop(self.count, **where)

    def arguments(self, job: Job[Any] | int) -> str:
        """The job's arguments as text for people, however long."""
        return details.in_full(Job(self._core, job_id(job)))[0]

    async def aarguments(self, job: Job[Any] | int) -> str:
        return await off_loop(self.arguments, job)

    def explain(self, job: Job[Any] | int) -> list[Reason]:
        """Every reason why the job is not running, with its remedy, or else where it stands."""
        return explain(self._core, *Job(self._core, job_id(job))._row())

    async def aexplain(self, job: Job[Any] | int) -> list[Reason]:
        return await off_loop(self.explain, job)

    def steps(self, job: Job[Any] | int) -> dict[str, str]:
        """The job's finished steps in order, each with its result as text for people."""
        Job(self._core, job_id(job))._row()
        return details.steps(self._core.store, job_id(job))

    async def asteps(self, job: Job[Any] | int) -> dict[str, str]:
        return await off_loop(self.steps, job)

    def workflow(self, job: Job[Any] | int, *, page: int = 1) -> Workflow:
        """The job's parents and dependants, a dozen of each to a page, with their states."""
        info = Job(self._core, job_id(job)).info()
        return details.workflow_of(self._core.store, info, integer(page, "page", least=1))

    async def aworkflow(self, job: Job[Any] | int, *, page: int = 1) -> Workflow:
        return await off_loop(self.workflow, job, page=page)

    def timeline(self, job: Job[Any] | int) -> list[Event]:
        """What has happened to the job, oldest first."""
        return timeline(self._core.store, Job(self._core, job_id(job)).info())

    async def atimeline(self, job: Job[Any] | int) -> list[Event]:
        return await off_loop(self.timeline, job)

    def dead(self, *, limit: int = 100) -> list[DeadGroup]:
        """Dead jobs by error class and task, the largest group first."""
        return status.dead_groups(self._core.store, _limit(limit))

    async def adead(self, *, limit: int = 100) -> list[DeadGroup]:
        return await off_loop(self.dead, limit=limit)

    def schedules(
        self, *, firings: int = 3, prefix: str = "", after: str = "", limit: int | None = None
    ) -> list[ScheduleInfo]:
        """Schedules by name, each with its last outcome and its next `firings` times.

        For the next page after `limit` of them, give the last one's name as `after`.
        """
        bounds = schedules.bound(prefix, "prefix"), schedules.bound(after, "after")
        most = MAX_INT if limit is None else integer(limit, "limit", least=1)
        return schedules.report(self._core, integer(firings, "firings"), *bounds, most)

    async def aschedules(
        self, *, firings: int = 3, prefix: str = "", after: str = "", limit: int | None = None
    ) -> list[ScheduleInfo]:
        return await off_loop(
            self.schedules, firings=firings, prefix=prefix, after=after, limit=limit
        )

    def doctor(self) -> list[Check]:
        """Examine the store, its surroundings and its workers. A fault is returned, not raised."""
        return doctor.examine(self._core)

    async def adoctor(self) -> list[Check]:
        return await off_loop(self.doctor)

    # Changing.

    def retry(
        self, *, with_parents: bool = False, with_dependants: bool = False, **where: Unpack[Filter]
    ) -> Changes:
        """Run dead jobs afresh. Cancelled and delayed ones must be named, by id or by state.

        `with_parents` adds the dead and cancelled jobs that they depend on. `with_dependants` adds
        the jobs that were cancelled because they depend on these.
        """
        also = {"with_parents": with_parents, "with_dependants": with_dependants}
        return bulk.change(self._core.store, "retry", read_filter(where), **also)

    async def aretry(
        self, *, with_parents: bool = False, with_dependants: bool = False, **where: Unpack[Filter]
    ) -> Changes:
        return await off_loop(
            self.retry, with_parents=with_parents, with_dependants=with_dependants, **where
        )

    def cancel(self, **where: Unpack[Filter]) -> Changes:
        """Cancel the matching jobs that have not finished."""
        return self._change("cancel", where)

    async def acancel(self, **where: Unpack[Filter]) -> Changes:
        return await off_loop(self.cancel, **where)

    def purge(self, **where: Unpack[Filter]) -> Changes:
        """Delete the matching jobs that have finished, unless another job depends on them."""
        return self._change("purge", where)

    async def apurge(self, **where: Unpack[Filter]) -> Changes:
        return await off_loop(self.purge, **where)

    def run_now(self, schedule: str) -> Job[Any]:
        """Enqueue one job of a schedule, even a paused one. Its ticks stay as they are."""
        return Job(self._core, schedules.run_now(self._core, schedule))

    async def arun_now(self, schedule: str) -> Job[Any]:
        return await off_loop(self.run_now, schedule)

    def backup(self, path: Path, *, overwrite: bool = False) -> str:
        """Copy a SQLite store, which may be in use, to a new file. Returns its absolute path."""
        text = os.fsdecode(path) if isinstance(path, str | os.PathLike) else ""
        if not text.strip() or not text.isprintable():
            raise ConfigError(f"{path!r:.80} cannot hold a backup. Give the path of a file.")
        target = os.path.realpath(os.path.expanduser(text))
        self._core.store.database.diagnostics().backup(target, overwrite=overwrite)
        return target

    async def abackup(self, path: Path, *, overwrite: bool = False) -> str:
        return await off_loop(self.backup, path, overwrite=overwrite)

    def compact(self, *, max_pause: Duration = 5) -> tuple[int, int]:
        """Shrink a SQLite store, which may be in use. Returns its bytes before and after.

        Writers wait meanwhile. If that would be for over `max_pause` seconds, it changes nothing.
        """
        pause = seconds(max_pause, "max_pause", positive=True)
        return self._core.store.database.diagnostics().compact(pause)

    async def acompact(self, *, max_pause: Duration = 5) -> tuple[int, int]:
        return await off_loop(self.compact, max_pause=max_pause)

    def _change(self, action: bulk.Action, given: Filter) -> Changes:
        return bulk.change(self._core.store, action, read_filter(given))


def _limit(limit: int) -> int:
    return integer(limit, "limit", least=1)
