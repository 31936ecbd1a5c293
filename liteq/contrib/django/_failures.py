"""Having a dead job's exception active while `task_finished` is sent.

Django's log, its mail to ADMINS and error trackers all take it from `sys.exc_info()`.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from liteq._client.current_job import CurrentJob
from liteq._client.info import JobInfo
from liteq._errors import Abort, JobFailed, Snooze
from liteq._model.failure import failure_of

# An exception holds its frames' variables, and the job of one may not die after all.
_MOST_KEPT = 100


class LastErrors:
    """Owns the exceptions of last attempts, until the store has confirmed those deaths."""

    def __init__(self) -> None:
        self._kept: deque[tuple[int, BaseException]] = deque(maxlen=_MOST_KEPT)

    @contextmanager
    def keeping(self, job: CurrentJob) -> Iterator[None]:
        try:
            yield
        except Snooze:
            raise
        except Exception as error:
            attempt = job._attempt
            last = job.last_attempt or isinstance(error, Abort)
            if last and not (attempt.interruption or attempt.definition.in_child_process):
                self._kept.append((job.id, error))
            raise

    def while_handling(self, info: JobInfo, call: Callable[[], object]) -> None:
        error = self._take(info)
        try:
            raise _as_stored(info) if error is None else error
        except Exception:
            call()

    def _take(self, info: JobInfo) -> BaseException | None:
        found = None
        for entry in [entry for entry in self._kept.copy() if entry[0] == info.id]:
            with suppress(ValueError):  # Newer ones have pushed it out meanwhile.
                self._kept.remove(entry)
            found = entry[1]
        # A hook or a timeout may have put another error in its place.
        return found if found is not None and str(failure_of(found)) == info.error else None


def _as_stored(info: JobInfo) -> JobFailed:
    """For an exception in another process, and for a death with none, such as a crash."""
    error = JobFailed(f"Job {info.id} ({info.task}) is dead: {info.error}")
    if info.errors and info.errors[-1].traceback:
        error.add_note(info.errors[-1].traceback)
    return error
