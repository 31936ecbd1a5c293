"""Which live workers would take a job, or why none would."""

from difflib import get_close_matches

from liteq._admin.remedies import Reason, Remedies, reason
from liteq._admin.status import WorkerInfo


def no_worker(remedies: Remedies, pin: int = 0) -> Reason:
    return reason("no_worker", "No worker is running.", remedies.start_worker(slot=pin))


def paused(remedies: Remedies, queue: str) -> Reason:
    return reason("paused", f"The queue {queue!r} is paused.", remedies.resume(queue))


def takers(
    remedies: Remedies, workers: list[WorkerInfo], queue: str, task: str, pin: int
) -> list[WorkerInfo] | Reason:
    if not workers:
        return no_worker(remedies, pin)
    start = remedies.start_worker(slot=pin)
    if not (able := [worker for worker in workers if worker.slot is not None]):
        return reason("no_worker", "Every live worker is stopping.", start)
    among, first = "No live worker", ""
    if pin:
        if not (able := [worker for worker in able if worker.slot == pin]):
            return reason(
                "pin",
                f"No live worker holds slot {pin}, to which {task} is pinned.",
                start,
                advice=f"Run at least {pin} workers, or one that asks for this slot.",
            )
        among = f"{task} is pinned to slot {pin}, where no worker"
        first = f" First stop {process_of(able[0])}, which has the slot."
    if not (serving := [w for w in able if w.queues is None or queue in w.queues]):
        return reason(
            "queue",
            f"{among} serves the queue {queue!r}.",
            start if pin else remedies.start_worker(queue=queue),
            advice=f"Add it to a worker's --queues, or start another worker.{first}",
        )
    if not (knowing := [worker for worker in serving if task in worker.tasks]):
        known = {name for worker in serving for name in worker.tasks}
        guess = _guess(task, known)
        return reason(
            "task",
            f"{among} on the queue {queue!r} knows the task {task!r}.",
            start,
            advice="Deploy its code, add its module to the App's include=, or list its former "
            f"name in aliases=. Only a worker that starts after that knows it.{first}{guess}",
        )
    return [worker for worker in knowing if pin or not worker.isolated] or reason(
        "isolated",
        f"Every worker that could run {task} is isolated, and takes only pinned jobs.",
        start,
        advice="Add a worker, or shorten LITEQ_ISOLATED_WORKERS.",
    )


def _guess(task: str, known: set[str]) -> str:
    """Names are compared without their modules, which would make all of one module look alike."""
    by_function = {name.rpartition(".")[2]: name for name in sorted(known)}
    close = get_close_matches(task.rpartition(".")[2], by_function, n=1)
    return f" Did you mean {by_function[close[0]]!r}?" if close else ""


def process_of(worker: WorkerInfo) -> str:
    return f"process {worker.pid} on {worker.host}"
