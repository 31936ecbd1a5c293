"""Reading jobs, queues and counters."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from liteq._model.job import State
from liteq._model.reports import (
    Counts,
    DeadRow,
    Effect,
    GateUse,
    JobFilter,
    JobRow,
    Obstacles,
    QueueRow,
    Relative,
)
from liteq._model.worker import Counter
from liteq._store.census import Census
from liteq._store.database import Database
from liteq._store.sql import aliases, effects, overview, queries, relatives, search, stats, tags
from liteq._store.sql.bulk import Action


class Reports:
    """Owns what people and metrics ask of the store. Nothing here writes."""

    def __init__(self, database: Database, renamed: Mapping[str, str]) -> None:
        self._database = database
        self._renamed = renamed

    def jobs(
        self, where: JobFilter, limit: int, *, bodies: bool = False, ascending: bool = False
    ) -> list[tuple[State, JobRow]]:
        """Matching jobs, newest first. Results and long payloads are None without `bodies`."""
        look = self._database.browse if where.ids is None else self._database.read
        return look(search.jobs, self._widened(where), limit, bodies, ascending)

    def job_ids(self, where: JobFilter) -> list[int]:
        """The ids of all matching jobs, oldest first."""
        look = self._database.scan if _reads_much(where) else self._database.browse
        return look(search.job_ids, self._widened(where))

    def count(self, where: JobFilter, most: int | None = None) -> int:
        if most is not None:
            return self._database.browse(search.count_up_to, self._widened(where), most)
        look = self._database.scan if _reads_much(where) else self._database.browse
        return look(search.count, self._widened(where))

    def task_names(self, where: JobFilter) -> list[str]:
        """The tasks that the filter's name stands for. One without its module may fit several."""
        if where.task is None:
            return []
        renamed = self._database.read(aliases.renamed, self._renamed)
        return _task_names(self._database, where.task, where, renamed)

    def counts(self) -> dict[State, int]:
        return self._database.scan(queries.counts)

    def queues(self) -> list[QueueRow]:
        return self._database.scan(overview.queues)

    def overview(self, census: Census | None = None) -> Counts:
        """The queues and the finished jobs. With a census, large counts may be earlier ones."""
        return census.take(self._database) if census else self._database.scan(overview.counts)

    def running_in(self, worker_id: str) -> list[tuple[int, str, str]]:
        """A worker's jobs, as (id, queue, task)."""
        return self._database.read(overview.running_in, worker_id)

    def dead_groups(self, limit: int) -> list[DeadRow]:
        return self._database.scan(overview.dead_groups, limit, self._renamed)

    def ready_lanes(self) -> list[tuple[str, str, int, int]]:
        """How many jobs are ready, as (queue, task, pin, count)."""
        return self._database.scan(overview.ready_lanes)

    def ready_items(self, job: JobRow, most: int) -> tuple[int, float | None]:
        return self._database.scan(overview.ready_items, job, most)

    def uses_of_version_2(self) -> list[str]:
        return self._database.scan(overview.uses_of_version_2)

    def obstacles(self, job: JobRow) -> Obstacles:
        return self._database.scan(overview.obstacles, job)

    def gate_use(self, gate: str) -> GateUse:
        return self._database.browse(queries.gate_use, gate)

    def timed_steps(self, job_id: int) -> list[tuple[float, str, bytes | str | None]]:
        """A job's finished steps in order, as (time, name, result)."""
        return self._database.browse(queries.timed_steps, job_id)

    def relatives(self, ids: Collection[int]) -> dict[int, Relative]:
        return self._database.browse(relatives.look_up, ids)

    def dependants(self, jobs: Collection[Relative]) -> set[int]:
        found = self._database.browse(relatives.dependants, [job.id for job in jobs])
        return set(self.job_ids(JobFilter(ids=tuple(found))))

    def extra_runs(self, schedules: Sequence[str]) -> list[int | None]:
        """For each schedule, its newest run by hand that is not the `last_job` of its row."""
        return self._database.browse(tags.newest, [tags.extra_run(name) for name in schedules])

    def effect(self, action: Action, ids: Sequence[int]) -> Effect:
        if action == "retry":
            return self._database.browse(effects.of_retry, ids, self._renamed)
        foresee = effects.of_cancel if action == "cancel" else effects.of_purge
        return self._database.browse(foresee, ids)

    def totals(self) -> list[Counter]:
        """What all workers have counted since the store was made."""
        return self._database.browse(stats.totals)

    def history(self, seconds: float) -> list[tuple[float, str, float]]:
        """Recent (start of a ten-second period, counter, value) rows, oldest first."""
        return self._database.browse(stats.history, seconds)

    def task_history(self, seconds: float) -> tuple[float, list[tuple[str, str, float]]]:
        """The seconds covered, and recent (task, counter, value) rows under present names."""
        covered, rows = self._database.browse(stats.task_history, seconds)
        renamed = self._database.read(aliases.renamed, self._renamed)
        return covered, [(renamed.get(task, task), name, value) for task, name, value in rows]

    def _widened(self, where: JobFilter) -> JobFilter:
        return with_aliases(self._database, where, self._renamed)


def with_aliases(database: Database, where: JobFilter, declared: Mapping[str, str]) -> JobFilter:
    """A task's present name stands for its former ones too. A former one is only itself."""
    if where.task is None:
        return where
    renamed = database.read(aliases.renamed, declared)
    first, *others = names = _task_names(database, where.task, where, renamed)
    former = [alias for name in names for alias in aliases.former_names(renamed, name)]
    return replace(where, task=first, aliases=(*others, *former))


def _task_names(
    database: Database, task: str, where: JobFilter, renamed: Mapping[str, str]
) -> list[str]:
    if task in (*renamed, *renamed.values()):
        return [task]
    found = database.browse(search.task_names, task, where)
    return sorted({renamed.get(name, name) for name in found})


def _reads_much(where: JobFilter) -> bool:
    return where.ids is None and where.parent is None and not where.tags
