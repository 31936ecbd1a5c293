"""An attempt is judged by how it really ended."""

import asyncio
import contextlib
import os
import resource
import signal

import anyio
import pytest

import liteq
from tests.support.helpers import sqlite_only, wait_for
from tests.support.workers import burst, errors, quiet_worker, reach

pytestmark = sqlite_only


def half_run_tasks(app, began):
    @app.task(retries=0)
    def asks():
        began.append(True)
        wait_for(lambda: liteq.current_job().cancelled)

    @app.task(retries=0)
    async def asks_in_a_shield():
        began.append(True)
        with anyio.CancelScope(shield=True):
            while not liteq.current_job().cancelled:
                await anyio.sleep(0.002)

    @app.task(retries=0)
    async def swallows():
        began.append(True)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(3600)

    return asks, asks_in_a_shield, swallows


@pytest.mark.parametrize("hook_swallows", [False, True])
def test_a_job_that_returns_early_at_its_timeout_has_failed(app, hook_swallows):
    seen = []

    @app.around_job
    def transaction():
        try:
            yield
        except liteq.JobTimeout:
            seen.append("rollback")
            if not hook_swallows:
                raise

    jobs = [task.using(timeout=0.02).enqueue() for task in half_run_tasks(app, [])]
    burst(app)
    assert [(job.info().state, errors(job)) for job in jobs] == [("dead", ["JobTimeout"])] * 3
    assert seen == ["rollback"] * 3


def test_a_job_that_returns_early_at_a_stop_runs_again_at_no_cost(app):
    began = []
    jobs = [task.enqueue() for task in half_run_tasks(app, began)[1:]]
    with quiet_worker(app, drain_timeout=0):
        wait_for(lambda: len(began) == 2)
    assert [(reach(job, "ready").attempts, errors(job)) for job in jobs] == [(0, [])] * 2


def test_a_hook_that_looks_at_cancelled_afterwards_does_not_undo_a_late_success(app):
    seen = []

    @app.around_job
    def observe(job):
        yield
        seen.append(job.cancelled)

    @app.task(timeout=0.01)
    def late():
        return wait_for(lambda: job.info().overdue)

    job = late.enqueue()
    burst(app)
    assert (job.result(0), seen) == (True, [True])


GROUPS = {
    "abort": ([KeyError("price"), liteq.Abort("closed")], "dead", 1, "Abort: closed"),
    "snooze": ([liteq.Snooze(5), liteq.Snooze(600)], "waiting", 0, None),
    "error": ([KeyError("price")], "dead", 2, "KeyError: 'price'"),
    "both": ([liteq.Snooze(600), KeyError("price")], "waiting", 1, "KeyError: 'price'"),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_errors_count_inside_exception_groups(app, kind):
    raised, state, attempts, error = GROUPS[kind]
    given = []

    async def throw(error):
        raise error

    @app.task(retries=1, backoff=lambda attempt, error: given.append(type(error)) or 0)
    async def fan_out():
        async with anyio.create_task_group(), asyncio.TaskGroup() as group:
            for error in raised:
                group.create_task(throw(error))

    job = fan_out.enqueue()
    burst(app)
    info = job.info()
    assert (info.state, info.attempts, info.error) == (state, attempts, error)
    assert set(given) <= {KeyError}
    if state == "waiting":
        assert (info.due_at - info.enqueued_at).total_seconds() >= 600
    else:
        assert [group.error for group in app.admin.dead()] == [error.partition(":")[0]]
        assert "ExceptionGroup" in info.errors[-1].traceback


PROGRAMS = """
    import asyncio, subprocess

    def program(trap=""):
        return ["sh", "-c", f"{trap} echo $$ >> programs; while :; do sleep 0.02; done"]

    @jobs.task(retries=0)
    def checked():
        subprocess.run(program(), check=True)

    @jobs.task(retries=0)
    def own_status():
        if subprocess.run(program("trap 'exit 255' INT TERM;")).returncode:
            raise RuntimeError("the conversion failed")

    @jobs.task(retries=0)
    async def on_loop():
        process = await asyncio.create_subprocess_exec(*program())
        if await process.wait():
            raise liteq.Abort("the conversion failed")

    @jobs.task(retries=0, executor="process")
    def in_child():
        subprocess.run(program(), check=True)

    @jobs.task(retries=0)
    def own_fault():
        record("began")
        wait_at("gate")
        raise ValueError

    @jobs.task
    def refuses():
        record("began")
        wait_at("gate")
        raise liteq.Abort("the account is closed")

    @jobs.task
    def unchecked():
        subprocess.run(program())
        wait_at("gate")
    """


def programs(project, count):
    path = project.folder / "programs"
    wait_for(lambda: path.exists() and len(path.read_text().split()) == count)
    return list(map(int, path.read_text().split()))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_signal_that_also_ends_a_jobs_program_costs_the_job_nothing(project, number):
    project.write(PROGRAMS)
    process = project.worker()
    names = ["checked", "own_status", "on_loop", *["in_child"] * (number == signal.SIGTERM)]
    jobs = list(map(project.enqueue, names))
    # As systemd does: a child process has a group of its own, which Ctrl-C does not reach.
    for group in {os.getpgid(pid) for pid in programs(project, len(names))}:
        os.killpg(group, number)
    assert process.wait(30) == 0
    assert {(info.state, info.attempts) for info in map(liteq.Job.info, jobs)} == {("ready", 0)}


def test_other_failures_are_charged_with_or_without_a_stop(project):
    project.write(PROGRAMS)
    process = project.worker()
    job = project.enqueue("own_status")
    os.kill(programs(project, 1)[0], signal.SIGTERM)
    assert reach(job, "dead").error == "RuntimeError: the conversion failed"

    job = project.enqueue("own_fault")
    project.wait_for_events("began")
    os.killpg(process.pid, signal.SIGTERM)
    project.wait_for_log(process, "is stopping")
    project.open("gate")
    assert reach(job, "dead").error == "ValueError"


def test_a_program_that_a_stop_ends_excuses_no_other_jobs_abort_and_a_success_is_doubted(project):
    project.write(PROGRAMS)
    process = project.worker()
    checked, refuses, unchecked = map(project.enqueue, ["checked", "refuses", "unchecked"])
    programs(project, 2)
    project.wait_for_events("began")
    os.killpg(process.pid, signal.SIGTERM)
    reach(checked, "ready")
    project.open("gate")
    assert process.wait(30) == 0
    assert (refuses.info().state, unchecked.info().state) == ("dead", "done")
    [warning] = [line for line in process.log.read_text().splitlines() if "check=True" in line]
    assert "myapp.unchecked" in warning


def test_a_job_is_not_charged_for_descriptors_that_its_worker_lacks(project):
    project.write("""
        @jobs.task(retries=0, executor="process")
        def in_child(): ...

        async def coroutine(): ...

        jobs.task(lambda: coroutine(), name="myapp.wrapped", retries=0)
        """)
    process = project.worker()
    project.enqueue("wrapped").result(30)
    usual = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    jobs = [project.enqueue("in_child"), project.enqueue("wrapped")]
    project.wait_for_log(process, "is handed back: no process could start for it")
    project.wait_for_log(process, "is handed back: no event loop could be made for it")
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, usual)
    for job in jobs:
        job.result(30)
        assert (job.info().attempts, job.info().errors) == (1, ())


def test_a_child_that_is_killed_while_it_starts_costs_the_job_nothing(project):
    project.write("""
        if is_open("kill"):
            (HERE / "kill.open").unlink()
            os.kill(os.getpid(), signal.SIGKILL)

        @jobs.task(retries=0, executor="process")
        def in_child(): ...
        """)
    process = project.worker()
    project.open("kill")
    job = project.enqueue("in_child")
    job.result(30)
    assert (job.info().attempts, job.info().crashes) == (1, 0)
    assert "was killed by signal 9" in process.log.read_text()
