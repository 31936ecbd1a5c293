"""Carrying over the state of a schedule that is named after its task, when the task is renamed."""

from collections.abc import Collection

from msgspec.structs import replace

from liteq._client.core import Core
from liteq._model.schedule import STORED, ScheduleRow
from liteq._schedules.schedule import Schedule
from liteq._store.store import Store


def former_names(core: Core, schedule: Schedule) -> list[str]:
    definition = core.definitions.get(schedule.job.task)
    if definition is None or definition.name != schedule.name:
        return []
    return [name for name in definition.aliases if name not in core.schedules]


def take_over(store: Store, name: str, former_name: str, worker_id: str, edition: str) -> bool:
    """Take the state of a former name's row, and stop older workers from firing it.

    False while a newer worker declares the former name, and so is the one to fire.
    """
    while True:
        rows = {row.name: row for row in store.schedules.load([name, former_name])}
        former, own = rows.get(former_name), rows.get(name) or ScheduleRow(name)
        if former is None or former.declared_by == STORED:
            return True
        editions = store.schedules.editions()[1]
        taken = bool(former.declared_by) and not former.definition
        if not taken and former.declared_by in _newer(editions, worker_id) - {edition, ""}:
            return False
        new_row = own if taken else _merged(own, former)
        if taken and former.revision > own.revision and former.paused != own.paused:
            new_row = replace(own, paused=former.paused, next_at=None)  # Asked for by its old name.
        # With no definition, the row tells older workers that a newer one has it.
        emptied = replace(
            former, definition="", declared_by=edition, next_at=None, paused=new_row.paused
        )
        keep = _has_other(editions.values(), edition)
        if keep and taken and former.paused == own.paused:
            return True
        store.schedules.inherit(new_row, emptied, keep)


def _newer(editions: dict[str, str], worker_id: str) -> set[str]:
    workers = list(editions)
    newer = workers[: workers.index(worker_id)] if worker_id in editions else workers
    return {editions[worker] for worker in newer}


def _has_other(editions: Collection[str], ours: str) -> bool:
    return any(edition not in ("", ours) for edition in editions)


def _merged(own: ScheduleRow, former: ScheduleRow) -> ScheduleRow:
    """The row that ticked last has the times. A row left over from long ago pauses nothing."""
    is_new = not own.timing
    latest = former if is_new or (former.last_at or 0) > (own.last_at or 0) else own
    paused = own.paused or (former.paused and (is_new or former.revision > own.revision))
    timing = own.timing or former.timing
    return replace(
        own,
        timing=timing,
        next_at=latest.next_at if latest.timing == timing and not paused else None,
        paused=paused,
        last_at=latest.last_at,
        last_job=max(own.last_job or 0, former.last_job or 0) or None,
        skipped=own.skipped + former.skipped if is_new else max(own.skipped, former.skipped),
    )
