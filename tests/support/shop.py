"""A small application with a job in each state, for the tests of what an operator sees."""

from contextlib import contextmanager
from threading import Event
from types import SimpleNamespace

import liteq
from tests.support.helpers import wait_for

# Markup, a terminal's escape, a character that reverses text, and SQL's quote and wildcard.
ODD_TEXT = "<b id=odd>bold</b> \x1b[2J \u202e 100%'"


def stock(app):
    """Run real jobs, and return them by name. No worker is left."""

    @app.task(name="greet", queue="mail")
    def greet(name: str):
        return f"Hello, {name}"

    @app.task(name="charge", retries=0)
    def charge(note: str):
        job = liteq.current_job()
        job.step("reserve", lambda: {"cents": 250})
        job.progress(1, 4)
        raise ValueError(note)

    @app.task(name="lookup", retries=0)
    def lookup():
        raise KeyError("missing")

    jobs = SimpleNamespace(done=greet.enqueue("Ada"), declined=charge.enqueue("declined"))
    jobs.dead = charge.using(after=jobs.done).enqueue(ODD_TEXT)
    jobs.lost = lookup.enqueue()
    liteq.Worker(app, concurrency=1).run(burst=True)  # So that they die in a known order.
    jobs.cancelled = greet.enqueue("Bob")
    jobs.cancelled.cancel()
    jobs.waiting = greet.using(delay=3600).enqueue("Cy")
    jobs.ready = greet.enqueue("Di")
    return jobs


@contextmanager
def working(app, **options):
    """A worker in this process. It knows `hold`, a task that runs until the block ends."""
    release = Event()
    hold = app.task(name="hold")(lambda: release.wait())
    with liteq.Worker(app, **options):
        try:
            yield hold
        finally:
            release.set()


def reaches(job, state):
    wait_for(lambda: job.info().state == state)
    return job
