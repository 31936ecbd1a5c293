"""The doctor's look at liteq_inbox."""

from collections import Counter
from collections.abc import Iterator

from liteq._admin import reach
from liteq._admin.remedies import Remedies
from liteq._admin.status import WorkerInfo
from liteq._admin.words import counted
from liteq._errors import did_you_mean
from liteq._store.diagnostics import Check
from liteq._store.store import Store

_TASKS_NAMED = 10


def stranded_rows(store: Store, remedies: Remedies, workers: list[WorkerInfo]) -> Iterator[Check]:
    name, waiting = "stranded jobs", store.inbox.counts()
    if waiting and not workers:
        detail = f"{counted(sum(waiting.values()), 'row')} in liteq_inbox cannot start."
        why = reach.no_worker(remedies)
        yield Check(name, "fail", f"{detail} {why.text}", why.remedy)
        return
    known = {task for worker in workers for task in worker.tasks}
    unknown = Counter({task: rows for task, rows in waiting.items() if task not in known})
    for task, rows in (named := unknown.most_common(_TASKS_NAMED)):
        yield Check(
            name,
            "fail",
            f"{counted(rows, 'row')} in liteq_inbox cannot start. "
            f"No live worker knows the task {task!r:.200}.",
            f"Deploy its code, or UPDATE or DELETE the rows. {did_you_mean(task[:200], known)}",
        )
    if others := len(unknown) - len(named):
        yield Check(name, "fail", f"liteq_inbox names {counted(others, 'more unknown task')}.")
