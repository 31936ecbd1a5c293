"""The doctor's look for workers that are too old for what the store is used for."""

from collections.abc import Iterator

from liteq._admin import reach
from liteq._admin.status import WorkerInfo
from liteq._admin.words import counted, some_of
from liteq._client.core import Core
from liteq._store.diagnostics import Check

_NAMED = 3


def old_workers(core: Core, workers: list[WorkerInfo]) -> Iterator[Check]:
    declared = core.store.workers.declarations()
    old = [w for w in workers if w.id in declared and declared[w.id].limits is None]
    if not old:
        return
    tasks = {task for worker in declared.values() for task in worker.need_version_2}
    tasks.update(d.name for d in dict(core.definitions).values() if d.needs_version_2)
    uses = [f"the task {task}" for task in sorted(tasks)] + core.store.reports.uses_of_version_2()
    if uses:
        yield Check(
            "old workers",
            "warn",
            f"{counted(len(old), 'worker')} of an earlier release may mishandle {_some(uses)}.",
            f"Upgrade liteq there, and restart {_some([reach.process_of(w) for w in old])}.",
        )
    else:
        detail = f"{counted(len(old), 'worker')} of an earlier release"
        yield Check("old workers", "ok", f"{detail}, so use none of the newer features yet")


def _some(names: list[str]) -> str:
    return some_of(names[:_NAMED], len(names))
