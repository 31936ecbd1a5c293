"""Jobs that wait under each kind of flow control go on after `liteq move`."""

from types import SimpleNamespace

import liteq
from tests.store.test_several_limits import by_tenant, tenants
from tests.support.manual_worker import BOOM, ManualWorker, ids, outcome
from tests.support.operating import cli, opened
from tests.support.workers import burst, counts


def declare(app, calls):
    limits = [liteq.Limit(lambda: 2, key=by_tenant), liteq.Limit(3, name="api")]
    return SimpleNamespace(
        send=app.task(lambda tenant: None, name="send", limit=limits, fair=by_tenant),
        sync=app.task(lambda tenant: None, name="sync", unique="waiting"),
        save=app.task(lambda text: text, name="save", debounce=3600, unique_key=lambda: "draft"),
        bulk=app.batched(name="bulk", size=4, max_wait=3600)(lambda items: calls.append(items)),
    )


def test_lines_followers_delays_and_halves_arrive(sqlite_dsn, postgres_dsn):
    calls = []
    with opened(sqlite_dsn) as app:
        tasks, worker = declare(app, calls), ManualWorker(app)
        earlier = tasks.sync.enqueue("a")
        app.enqueue_many(tasks.bulk.prepare(n) for n in range(4))
        first, *items = worker.claim(5)
        worker.end(first, "retry", delay=3600, failure=BOOM)
        worker.finish_and_claim(outcome(c, "retry", batch_size=2, delay=3600) for c in items)
        follower, draft = tasks.sync.enqueue("a"), tasks.save.enqueue("old")
        app.enqueue_many(tasks.send.prepare(tenant) for tenant in "aaaabb")
        worker.advance()
        worker.crash()
    cli("move", sqlite_dsn, postgres_dsn)

    with opened(postgres_dsn) as app:
        tasks, worker = declare(app, calls), ManualWorker(app)
        assert ids([tasks.sync.enqueue("a"), tasks.save.enqueue("new")]) == ids([follower, draft])
        running = worker.take()
        assert sorted(tenants(running).values()) == [1, 2]
        worker.run(*running)
        worker.crash()
        worker.move_clock(3700)
        burst(app)
        assert (counts(app), sorted(calls)) == ({"done": 13}, [[0, 1], [2, 3]])
        assert app.job(draft.id).result(0) == "new"
        assert app.job(earlier.id).info().finished_at <= app.job(follower.id).info().started_at


def test_a_stored_schedule_still_finds_its_renamed_task(sqlite_dsn, postgres_dsn):
    with opened(sqlite_dsn) as app:
        app.schedule("digest:42", app.ref("digest").prepare(), cron="@yearly")
        app.task(lambda: None, name="summary", aliases=["digest"])
        burst(app)
    cli("move", sqlite_dsn, postgres_dsn)

    with opened(postgres_dsn) as app:
        app.task(lambda: None, name="summary")
        assert app.admin.run_now("digest:42").info().task == "summary"


def test_a_key_function_that_changes_with_the_move_is_noticed(sqlite_dsn, postgres_dsn):
    with opened(sqlite_dsn) as app:
        task = app.task(lambda n: None, name="t", limit=liteq.Limit(1, key=lambda n: n % 1))
        jobs = [task.enqueue(n) for n in range(3)]
        (worker := ManualWorker(app)).review()
        worker.crash()
    cli("move", sqlite_dsn, postgres_dsn)

    with opened(postgres_dsn) as app:
        app.task(lambda n: None, name="t", limit=liteq.Limit(1, key=lambda n: n + 1))
        (worker := ManualWorker(app)).review()
        assert sorted(ids(worker.take())) == ids(jobs)
