"""When and where a worker calls a limit's key function."""

import threading

import pytest

import liteq
from liteq._worker import key_threads, key_waits
from tests.support.helpers import wait_for
from tests.support.manual_worker import states
from tests.support.operating import opened


@pytest.fixture
def stranger(dsn):
    """A producer that knows no task, and so gives its jobs no key."""
    with opened(dsn) as app:
        yield app


@pytest.fixture
def hang():
    release = threading.Event()
    yield lambda: release.wait(60)
    release.set()


def declare(app, key, name="sync", **options):
    return app.task(lambda n: n, name=name, limit=liteq.Limit(running=1, key=key), **options)


def test_no_key_is_computed_again_after_a_plain_restart(app, stranger):
    calls = []
    task = declare(app, lambda n: calls.append(n))
    for _ in range(2):
        jobs = [task.enqueue(1), task.enqueue(2), stranger.ref("sync").enqueue(3)]
        calls.clear()
        liteq.Worker(app).run(burst=True)
        assert (states(*jobs), calls) == (["done"] * 3, [3])


def test_no_key_function_or_backoff_runs_on_the_store_thread(app, stranger):
    threads = set()

    def note(*args):
        threads.add(threading.current_thread().name)
        return 0

    task = declare(app, lambda n: note() // n, aliases=["old"], retries=1, backoff=note)
    app.every(0.05, args=[1])(task)
    renamed = declare(stranger, lambda n: 0, "old").enqueue(1)
    keyless, failing = (stranger.ref("sync").enqueue(n) for n in (1, 0))
    threads.clear()
    with liteq.Worker(app):
        wait_for(lambda: states(renamed, keyless, failing) == ["done", "done", "dead"])
        wait_for(lambda: app.counts()["done"] > 2)
    assert threads == {"liteq-key"}
    assert "ZeroDivisionError" in failing.info().errors[-1].message


def test_a_hung_key_function_holds_up_neither_other_tasks_nor_a_stop(
    app, stranger, hang, monkeypatch
):
    monkeypatch.setattr(key_threads, "TIMEOUT", 3600)
    monkeypatch.setattr(key_waits, "_STALLED", 0.1)
    declare(app, lambda n: hang(), aliases=["old"])
    declare(app, lambda n: n, "other")
    stuck = [stranger.ref("sync").enqueue(n) for n in range(4)]
    stuck.append(declare(stranger, lambda n: n, "old").enqueue(1))
    other = stranger.ref("other").enqueue(7)
    with liteq.Worker(app, concurrency=2):
        assert other.result(30) == 7
    assert {job.info().attempts for job in stuck[:4]} == {0}
    assert not {"running", "dead"} & set(states(*stuck))


def test_a_call_that_takes_too_long_fails_only_a_job_that_has_no_key(
    app, stranger, hang, monkeypatch
):
    monkeypatch.setattr(key_threads, "TIMEOUT", 0.3)
    declare(app, lambda n: n or hang(), aliases=["old"], retries=0)
    keyless, sound = (stranger.ref("sync").enqueue(n) for n in (0, 1))
    keyed = declare(stranger, lambda n: n, "old").enqueue(0)
    with liteq.Worker(app):
        wait_for(lambda: states(keyless, sound, keyed) == ["dead", "done", "done"])
    assert "key function for sync took more than 0.3 s" in keyless.info().errors[0].message


def test_hung_calls_take_a_bounded_number_of_threads(hang, monkeypatch):
    monkeypatch.setattr(key_threads, "TIMEOUT", 0)
    threads = key_threads.KeyThreads()
    answers = [threads.submit("sync", hang) for _ in range(10)]
    wait_for(lambda: threads.expire() or all(answer.done() for answer in answers))
    assert [answer.cancelled() for answer in answers] == [False] * 4 + [True] * 6
