"""One module per contender, each with a class `Queue`. Only actors import them."""

from collections.abc import Callable, Iterable

from benchmarks.application import QUEUE, Application, Call
from benchmarks.workload import Counter, Progress


class Contender:
    """Constructing one opens the store, and creates its tables if need be."""

    application: Application
    on_job: Callable[[str], None]

    def job(self, payload: str) -> object:
        self.on_job(payload)
        return self.application.result

    def enqueue_each(self, payloads: Iterable[str]) -> None:
        """Commit each job of the first task before taking the next payload."""
        raise NotImplementedError

    def enqueue_many(self, calls: list[Call]) -> None:
        raise NotImplementedError

    def start(self, queue: str = QUEUE) -> None:
        """Start a worker in the background: for the whole application, or for another `queue`."""
        raise NotImplementedError

    def stop(self) -> None:
        """Return when every job that has begun has its outcome committed."""
        raise NotImplementedError

    def unfinished(self) -> int:
        """The number of stored jobs that have not succeeded."""
        raise NotImplementedError

    def drain(self, jobs: int, seconds: float) -> Progress:
        """Start a worker, and return when `jobs` have begun or time is up. It keeps running."""
        self.on_job = counter = Counter(jobs)
        self.start()
        return counter.wait(seconds)
