"""Each remedy is followed, on the page and in a shell, until the job runs."""

import os
import shlex
import sysconfig
import typing
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import liteq
from liteq._admin.remedies import Cause
from liteq._admin.words import moment
from tests.support.helpers import postgres_only, sqlite_only, wait_for
from tests.support.manual_worker import ManualWorker, states
from tests.support.operating import as_user, cli, opened, with_option
from tests.support.pages import fields_of, press, text_of, visit
from tests.support.shop import reaches, working
from tests.support.sql import sql

pytestmark = pytest.mark.anyio

FOLLOWED = {"running", "done", "cancelling"}  # These three have nothing to mend.
FOLLOWED |= {"sleep", "signal", "children", "result"}  # In tests/waits/test_operating.py.


def follows(*causes):
    FOLLOWED.update(causes)
    return lambda test: test


def action_for(app, job, cause, kind):
    [action] = [
        action
        for reason in app.admin.explain(job)
        for action in reason.actions
        if (reason.cause, action.kind) == (cause, kind)
    ]
    return action


@pytest.fixture(params=["page", "shell"])
def follow(request, app):
    """Does what a job's reason offers. The shell is given nothing but the printed command."""

    async def on_the_page(job, cause, kind, *confirmation):
        async with visit(app) as client:
            page = await client.get(f"/jobs/{job.id}")
            for label in (action_for(app, job, cause, kind).label, *confirmation):
                page = await press(client, page, label)
        assert page.status_code == 200
        return text_of(page)

    async def in_a_shell(job, cause, kind, *confirmation):
        return cli(*shlex.split(action_for(app, job, cause, kind).command)[1:])

    return on_the_page if request.param == "page" else in_a_shell


@pytest.fixture
def t(app):
    """A task that dies while its argument is in `t.broken`."""
    broken = set()

    def t(name=None):
        assert name not in broken

    task = app.task(name="t", retries=0)(t)
    return SimpleNamespace(broken=broken, using=task.using, enqueue=task.enqueue)


def work(app):
    liteq.Worker(app).run(burst=True)


@follows("time", "paused", "parent")
async def test_a_job_behind_a_delayed_parent_in_a_paused_queue(app, t, follow):
    parent = t.using(delay=3600, queue="-it's $x").enqueue()
    child = t.using(after=parent).enqueue()
    app.pause("-it's $x")
    assert "Its time is" in await follow(child, "parent", "show")
    await follow(parent, "time", "run_now")
    await follow(parent, "paused", "resume")
    work(app)
    assert states(parent, child) == ["done", "done"]


@follows("dead", "cancelled")
async def test_retries_lead_in_no_circle(app, t, follow):
    def chain():
        top = t.enqueue("top")
        middle = t.using(after=top).enqueue()
        return top, middle, t.using(after=middle).enqueue()

    t.broken.add("top")
    upward, downward, alone, unwanted = chain(), chain(), t.enqueue("top"), t.enqueue()
    unwanted.cancel()
    work(app)
    t.broken.clear()
    assert "It is dead" in await follow(upward[2], "cancelled", "show")
    await follow(upward[2], "cancelled", "retry_with_parents", "Retry")
    await follow(downward[0], "dead", "retry_with_dependants", "Retry all 3")
    await follow(alone, "dead", "retry")
    await follow(unwanted, "cancelled", "retry")
    work(app)
    assert states(*upward, *downward, alone, unwanted) == ["done"] * 8


@follows("key")
async def test_the_holder_of_a_key_is_named(app, t, follow):
    t.broken.add("x")
    job = t.using(unique_key="k").enqueue("x")
    work(app)
    t.broken.clear()
    holder = t.using(unique_key="k", delay=3600).enqueue()
    dead, key = app.admin.explain(job)
    assert (dead.actions, f"job {holder.id} has its unique key" in key.text) == ((), True)
    await follow(job, "key", "cancel", "Cancel")
    await follow(job, "dead", "retry")
    work(app)
    assert states(job, holder) == ["done", "cancelled"]


@follows("limit")
async def test_the_holder_of_a_place_is_named(app, follow):
    limited = app.task(name="limited", limit=liteq.Limit(running=1))(lambda: None)
    app.pause("paused")
    with liteq.Worker(app):
        holder = reaches(limited.using(queue="paused").enqueue(), "ready")
        job = limited.enqueue()
        assert f"Its place is taken by job {holder.id}." in app.admin.explain(job)[0].text
        assert "is paused" in await follow(job, "limit", "show")
        await follow(holder, "paused", "resume")
        job.result(timeout=30)


async def test_of_several_limits_the_full_one_is_named(app, follow):
    each, shared = liteq.Limit(running=5, key=lambda user: user), liteq.Limit(running=1)
    limited = app.task(name="limited", limit=[each, shared])(lambda user: None)
    worker, holder = ManualWorker(app, slot=1), limited.enqueue("ada")
    running, job = worker.take(), limited.enqueue("bob")
    worker.advance()
    [why] = app.admin.explain(job)
    assert (
        f"1 at once, with 1 running and 0 ready. Its place is taken by job {holder.id}." in why.text
    )
    assert "It is running" in await follow(job, "limit", "show")
    worker.run(*running)
    worker.drain()
    assert states(job) == ["done"]


@follows("fair")
async def test_a_job_that_waits_for_its_keys_turn(app, follow):
    fair = app.task(name="fair", fair=lambda user: user)(lambda user: None)
    worker = ManualWorker(app, slot=1)
    *_, job = app.enqueue_many(fair.prepare("ada") for _ in range(40))
    app.pause("default")
    worker.advance()
    assert "Keys take turns, and 'ada' has" in app.admin.explain(job)[0].text
    assert "is paused" in await follow(job, "fair", "show")
    await follow(job, "paused", "resume")
    worker.drain()
    assert states(job) == ["done"]


async def test_a_job_that_follows_one_with_its_key(app, follow):
    sync = app.task(name="sync", unique="waiting", backoff=3600)(lambda: 1 / len(mended))
    mended, worker, earlier = [], ManualWorker(app, slot=1), sync.enqueue()
    worker.drain()
    job = sync.enqueue()
    assert "Its next try" in await follow(job, "key", "show")
    assert app.admin.cancel(ids=[earlier]).cascade == 0
    mended.append(True)
    worker.drain()
    assert states(job) == ["done"]


async def test_a_job_that_is_put_off_by_debounce(app, follow):
    job, worker = app.task(name="save", debounce=3600)(lambda: None).enqueue(), ManualWorker(app)
    [why] = app.admin.explain(job)
    assert (moment(job.info().due_at) in why.text, "puts it off" in why.advice) == (True, True)
    await follow(job, "time", "run_now")
    worker.drain()
    assert states(job) == ["done"]


@follows("next")
@sqlite_only
async def test_a_job_that_is_next_leads_to_the_doctor(app, t, follow):
    job, worker = t.enqueue(), ManualWorker(app)
    assert "stranded jobs" in await follow(job, "next", "doctor")
    worker.drain()
    assert states(job) == ["done"]


@sqlite_only
def test_a_job_whose_parent_is_gone_is_offered_no_retry(app, t):
    parent = t.enqueue()
    child = t.using(after=parent, delay=3600).enqueue()
    work(app)
    child.cancel()
    app._core.store.database.write(lambda tx: tx.run("DELETE FROM liteq_links"))  # As pruning may.
    app.admin.purge(ids=[parent])
    reasons = app.admin.explain(child)
    assert [(why.cause, why.actions) for why in reasons] == [("cancelled", ()), ("parent", ())]


# The page cannot start a worker. It shows the command, which these tests run in a real shell.

TASKS = """
jobs.task(name="t")(lambda: None)
jobs.task(name="pinned", worker=3)(lambda: None)
jobs.task(name="limited", limit=liteq.Limit(rate="2/hour"))(lambda: None)
jobs.batched(name="index", size=5, max_wait=3600)(lambda items: None)

@jobs.task(name="stuck", timeout=0.01, backoff=0)
def stuck():
    wait_at("free")
"""


@pytest.fixture
def start_worker(project):
    project.write(TASKS)

    async def start(job, cause):
        command = action_for(project.app, job, cause, "start_worker").command
        async with visit(project.app) as client:
            assert command in text_of(await client.get(f"/jobs/{job.id}"))
        line = command.replace("MODULE:APP", "myapp:jobs")
        path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
        env = {"PATH": path, "LITEQ_DSN": "wrong.db", "LITEQ_ISOLATED_WORKERS": ""}
        project.spawn("-c", "import os, sys; os.execvp('sh', ['sh', *sys.argv])", line, env=env)
        job.result(timeout=30)

    return start


@follows("batch")
async def test_an_item_that_waits_for_its_batch(project, start_worker):
    project.worker()
    job = project.app.ref("index").enqueue(1)
    [why] = project.app.admin.explain(job)
    assert "Its batch has 1 of 5 items. It starts when it is full, or at" in why.text
    await start_worker(job, "batch")


@follows("no_worker")
async def test_no_worker(project, start_worker):
    await start_worker(project.app.ref("t").enqueue(), "no_worker")


@follows("queue", "task", "pin", "isolated", "busy")
@sqlite_only
@pytest.mark.parametrize("cause", ["queue", "task", "pin", "isolated", "busy"])
async def test_a_worker_that_cannot_take_it(project, start_worker, monkeypatch, cause):
    app = project.app
    if cause == "isolated":
        monkeypatch.setenv("LITEQ_ISOLATED_WORKERS", "1")
    name, pin = ("pinned", {"worker": 3}) if cause == "pin" else ("t", {})
    task = app.ref(name) if cause == "task" else app.task(name=name, **pin)(lambda: 1 / 0)
    with working(app, concurrency=1, queues=["default"]) as hold:
        if cause == "busy":
            reaches(hold.enqueue(), "running")
        job = task.using(queue="other" if cause == "queue" else "default").enqueue()
        await start_worker(job, cause)


@sqlite_only
async def test_raising_a_limit_starts_what_it_held(project, start_worker):
    app = project.app
    limited = app.task(name="limited", limit=liteq.Limit(rate="1/hour"))(lambda: None)
    with liteq.Worker(app):
        reaches(limited.enqueue(), "done")
        await start_worker(limited.enqueue(), "limit")


@follows("crashes")
@sqlite_only
async def test_a_job_that_must_run_alone(project, start_worker):
    app = project.app
    job = app.task(name="t")(lambda: None).enqueue()
    for _ in range(2):
        worker = ManualWorker(app)
        worker.claim()
        worker.crash()
    ManualWorker(app, slot=1)
    await start_worker(job, "crashes")


@follows("overdue", "worker_lost")
@sqlite_only
async def test_a_stuck_job(project, start_worker):
    worker = project.worker("--heartbeat-interval", "0.05", "--stale-after", "3600")
    job = project.app.ref("stuck").enqueue()
    wait_for(lambda: job.info().overdue)
    assert f"stop process {worker.pid} on" in project.app.admin.explain(job)[0].advice
    assert action_for(project.app, job, "overdue", "start_worker")
    worker.kill()
    worker.wait()
    project.open("free")
    await start_worker(job, "worker_lost")


def test_every_cause_is_followed_here():
    assert set(typing.get_args(Cause)) == FOLLOWED


@sqlite_only
def test_a_command_names_the_store_as_it_was_named(project, tmp_path):
    project.write("")
    job = project.app.ref("t").using(delay=3600).enqueue()
    shown = project.run("-m", "liteq", "show", job.id, "--app", "myapp:jobs")
    assert f"Run now: liteq retry {job.id} --app myapp:jobs\n" in shown
    assert "Start a worker: liteq worker myapp:jobs\n" in shown
    with opened(f"sqlite:///{tmp_path}/shared.db?driver=sqlite3") as shared:
        job = shared.ref("t").using(delay=3600).enqueue()
        cli(*shlex.split(action_for(shared, job, "time", "run_now").command)[1:])
        assert states(job) == ["ready"]


@postgres_only
def test_a_command_holds_no_password(app, dsn, monkeypatch):
    job = app.ref("t").using(delay=3600).enqueue()
    user = sql(dsn, "SELECT current_user")[0][0]
    password = urlsplit(dsn).password or "hush"
    secret = with_option(as_user(dsn, user, password), "sslpassword=hush")
    for flags, env, store in [(["--dsn", secret], None, f"{user}@"), ([], secret, '"$LITEQ_DSN"')]:
        shown = cli("show", job.id, *flags, env={"LITEQ_DSN": env})
        assert store in shown
        assert "hush" not in shown
        assert f":{password}@" not in shown


async def test_a_job_that_no_signal_reached_in_time_waits_anew(app, worker, follow):
    asked = []

    @app.task(name="ask")
    def ask():
        job = liteq.current_job()
        job.step("ask", asked.append, "once")
        with pytest.raises(liteq.SignalTimeout):
            job.receive("answer", timeout=60)
        return job.receive("answer", timeout=60)

    job = ask.enqueue()
    for _ in range(3):
        worker.drain()
        worker.pass_time(61)
    assert job.info().error.startswith("SignalTimeout")
    await follow(job, "dead", "retry")
    worker.drain()
    assert job.signal("answer", "yes")
    worker.drain()
    assert (job.result(0), asked) == ("yes", ["once"])


async def test_a_signal_is_sent_from_the_page_and_only_once(app, worker):
    @app.task(name="ask")
    def ask():
        return [liteq.current_job().receive("it's <ok>") for _ in range(2)]

    job = ask.enqueue()
    target = f"/jobs/{job.id}/signal"
    async with visit(app) as client:
        for typed in ('{"by": "ann"}', ""):
            worker.drain()
            question = await press(client, await client.get(f"/jobs/{job.id}"), "Send it…")
            form = fields_of(question.text)
            refused = await client.post(target, data=form | {"value": "{by"})
            assert "starts like JSON" in text_of(refused)
            for _ in range(2):
                assert (await client.post(target, data=form | {"value": typed})).is_success
        worker.drain()
        assert job.result(0) == [{"by": "ann"}, None]
        assert "is done, and waits for no signal" in text_of(await client.get(question.url))
        assert "has finished" in text_of(await client.post(target, data=form))


@sqlite_only
def test_a_job_behind_stuck_threads_is_not_told_to_wait(project):
    project.write(TASKS)
    worker = project.worker("--heartbeat-interval", "0.05", "--concurrency", "1")
    reaches(project.app.ref("stuck").enqueue(), "running")
    job = project.app.ref("t").enqueue()
    wait_for(lambda: f"stop process {worker.pid} on" in project.app.admin.explain(job)[0].advice)
    project.open("free")


def test_only_a_task_of_a_like_name_is_suggested(app):
    app.task(name="shop.tasks.gild")(lambda: None)

    def advice(task):
        return app.admin.explain(app.ref(task).enqueue())[0].advice

    with working(app):
        assert "Did you mean" not in advice("shop.tasks.refund")
        assert "Did you mean 'shop.tasks.gild'?" in advice("shop.tasks.guild")
        assert "Did you mean 'shop.tasks.gild'?" in advice("old.gild")


def test_a_missing_store_is_made_by_the_command_that_is_printed(tmp_path):
    path = tmp_path / "new.db"
    complaint = cli("status", "--dsn", path, status=1)
    cli(*shlex.split(complaint.split("`")[1])[1:])
    assert "0 ready" in cli("status", "--dsn", path)


async def test_a_job_whose_history_no_longer_fits_starts_afresh(app, follow):
    code = [lambda job: (job.step("x", str, "old"), job.receive("go"))]
    job = app.task(name="flow")(lambda: code[-1](liteq.current_job())).enqueue()
    work(app)
    code.append(lambda job: job.sleep("x", 0) or "new")
    job.signal("go")
    work(app)
    await follow(job, "dead", "retry_afresh", "Forget and retry")
    work(app)
    assert job.result(0) == "new"


@sqlite_only
def test_steps_are_forgotten_only_for_jobs_that_are_named(app, dsn, echo):
    done = echo.enqueue()
    work(app)
    refusal = cli("retry", "--state", "dead", "--forget-steps", "--dsn", dsn, status=2)
    assert "only IDs" in refusal
    skipped = cli("retry", done.id, 99, "--forget-steps", "--dsn", dsn, status=1)
    assert f"Skipped {done.id} (done), 99 (no such job)" in skipped


def test_a_job_that_cannot_start_afresh_does_not_stop_the_others(app, dsn, echo):
    jobs = [echo.using(unique_key=key).enqueue() for key in "abc"]
    app.admin.cancel(ids=jobs)
    holder = echo.using(unique_key="b").enqueue()
    said = cli("retry", *(job.id for job in jobs), "--forget-steps", "--dsn", dsn, status=1)
    assert states(*jobs) == ["ready", "cancelled", "ready"]
    assert "Retried 2 jobs" in said
    assert f"job {holder.id} has its unique key" in said


def test_a_named_job_that_the_filter_excludes_brings_no_relatives(app, dsn, echo):
    parents = [echo.enqueue(), echo.enqueue()]
    children = [
        echo.using(queue=q, after=[p]).enqueue() for q, p in zip("ab", parents, strict=True)
    ]
    app.admin.cancel(ids=parents)
    work(app)
    assert app.admin.retry(ids=children[:1], queue="b", with_parents=True).changed == 0
    named = [child.id for child in children]
    said = cli("retry", *named, "--queue", "b", "--with-parents", "--dsn", dsn, status=1)
    assert states(*parents, *children) == ["cancelled", "ready", "cancelled", "waiting"]
    assert f"Skipped {children[0].id} (cancelled)" in said
