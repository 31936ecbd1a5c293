"""Jobs in child processes."""

import os
import signal

import pytest

import liteq
from tests.support.helpers import sqlite_only, wait_for
from tests.support.servers import is_running

TASKS = """
import ctypes, logging, resource, subprocess

log = logging.getLogger("myapp")
log.setLevel(logging.INFO)
handler = logging.FileHandler(HERE / "app.log")
handler.setFormatter(logging.Formatter("%(message)s in %(funcName)s for %(customer)s"))
log.addHandler(handler)
opened = []

@jobs.worker_lifespan
async def lifespan():
    opened.append(os.getpid())
    yield
    record("closed")

@jobs.around_job
def around(job):
    record("around", task=job.task)
    yield

@jobs.task(executor="process", backoff=0)
def inspect(blob):
    job = liteq.current_job()
    job.step("once", record, "step")
    if job.attempt == 1:
        raise KeyError("first try")
    log.info("100%% of %d", len(blob), extra={"customer": "ada"})
    log.info("%d", "a mistake in a log call is no failure")
    job.progress(1, 2)
    wait_at("inspected")
    return os.getpid(), opened, job.id, job.metadata, [p.result(0) for p in job.parents]

@jobs.task(executor="process")
async def asynchronous():
    await liteq.current_job().astep("nap", anyio.sleep, 0)
    return os.getpid()

@jobs.task(executor="process", retries=0)
def hang():
    helper = subprocess.Popen(["sleep", "120"])
    record("hang", helper=helper.pid)
    ctypes.PyDLL(None).sleep(120)  # It holds the GIL, so no thread of the child can act.

@jobs.task(executor="process", retries=0)
def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)

@jobs.task
def neighbour():
    wait_at("neighbour")

@jobs.task
def fork():
    if os.fork() == 0:
        time.sleep(120)
        os._exit(0)
"""


def have_ended(*pids):
    return not any(map(is_running, pids))


def test_a_child_has_all_that_a_job_has_in_a_thread(project):
    project.write(TASKS)
    worker = project.worker("--concurrency", 1)
    parent = project.enqueue("asynchronous")
    inspect = project.app.ref("myapp.inspect").using(after=parent, metadata={"a": 1})
    job = inspect.enqueue(bytes(1_000_000))
    wait_for(lambda: job.info().progress == (1, 2))
    child = parent.result(0)
    assert child != worker.pid

    # As systemd stops a service: the job goes on, and the worker waits for it.
    for pid in (child, worker.pid):
        os.kill(pid, signal.SIGTERM)
    project.open("inspected")
    assert job.result(30) == (child, [child], job.id, {"a": 1}, [child])
    assert worker.wait(30) == 0
    assert have_ended(child)

    [failure] = job.info().errors
    assert 'raise KeyError("first try")' in failure.traceback
    assert [event["pid"] for event in project.events("step")] == [child]
    assert [event["pid"] for event in project.events("around")] == [child] * 3
    assert {event["pid"] for event in project.events("closed")} == {child, worker.pid}
    assert (project.folder / "app.log").read_text() == "100% of 1000000 in inspect for ada\n"
    assert "KeyError: 'first try'" in worker.log.read_text()


def test_a_timeout_a_cancel_and_a_segfault_each_end_one_job(project):
    project.write(TASKS)
    worker = project.worker()
    neighbour = project.enqueue("neighbour")

    cancelled = project.enqueue("hang")
    [hung] = project.wait_for_events("hang")
    assert not have_ended(hung["pid"])
    cancelled.cancel()
    with pytest.raises(liteq.JobCancelled):
        cancelled.result(30)
    wait_for(lambda: have_ended(hung["pid"], hung["helper"]))

    late = project.app.ref("myapp.hang").using(timeout=0.3).enqueue()
    with pytest.raises(liteq.JobFailed, match=r"JobTimeout: .* 0\.3 s"):
        late.result(30)
    wait_for(lambda: have_ended(*(event["pid"] for event in project.events("hang"))))

    crashing = project.enqueue("segfault")
    with pytest.raises(liteq.JobFailed, match=r"killed by signal 11 .*crash 3"):
        crashing.result(60)
    project.open("neighbour")
    neighbour.result(30)
    assert (neighbour.info().attempts, neighbour.info().crashes, worker.poll()) == (1, 0, None)


@pytest.mark.parametrize(
    ("dsn", "ending"),
    [("sqlite", signal.SIGKILL), ("postgres", signal.SIGTERM)],
    indirect=["dsn"],
)
def test_a_child_and_its_helpers_end_with_their_worker(project, ending):
    project.write(TASKS)
    worker = project.worker("--drain-timeout", 0)
    job = project.enqueue("hang")
    [hung] = project.wait_for_events("hang")
    project.enqueue("fork").result(30)  # A fork that outlives the worker must not keep them alive.
    worker.send_signal(ending)
    worker.wait(30)
    wait_for(lambda: have_ended(hung["pid"], hung["helper"]))
    if ending == signal.SIGTERM:
        assert (job.info().state, job.info().attempts, job.info().crashes) == ("ready", 0, 0)


@sqlite_only
def test_a_script_that_configures_its_app_late(project):
    project.write(
        """
        WORD = sys.argv[1]

        @jobs.task(executor="process")
        def shout():
            return liteq.current_job().step("shout", WORD.upper)

        def create_app():
            jobs.configure(sys.argv[2])

            @jobs.task(executor="process", retries=0)
            def local(): ...

            return local

        if __name__ == "__main__":
            local = create_app()
            made = shout.enqueue(), local.enqueue()
            liteq.Worker(jobs, concurrency=1).run(burst=True)
            print(made[0].result(0), made[1].info().error)
        """
    )
    output = project.run("myapp.py", "hello", project.dsn, env={"LITEQ_DSN": "wrong.db"})
    assert "HELLO ConfigError" in output
    assert "did not register myapp.create_app.<locals>.local. Define it at the top" in output
    assert not (project.folder / "wrong.db").exists()


@sqlite_only
def test_a_factory_is_called_in_the_child_and_a_broken_import_fails_the_job(project):
    project.write(
        """
        if is_open("broken"):
            import half_deployed

        def create():
            app = liteq.App()
            app.task(name="myapp.pid", executor="process", retries=0)(lambda: os.getpid())
            return app
        """
    )
    worker = project.worker(target="myapp:create()")
    project.open("broken")
    with pytest.raises(liteq.JobFailed, match=r"could not load the app: .*'half_deployed'"):
        project.enqueue("pid").result(30)
    (project.folder / "broken.open").unlink()
    first = project.enqueue("pid").result(30)
    assert first != worker.pid

    os.kill(first, signal.SIGKILL)  # An idle child's death costs the next job nothing.
    wait_for(lambda: have_ended(first))
    job = project.enqueue("pid")
    assert job.result(30) != first
    assert job.info().crashes == 0


@sqlite_only
def test_a_script_with_no_main_guard_starts_no_worker_in_the_child(project):
    project.write(
        """
        @jobs.task(executor="process", retries=0, unique=True)
        def work(): ...

        job = work.enqueue()
        liteq.Worker(jobs).run(burst=True)
        print(job.info().error)
        """
    )
    assert 'Put that under `if __name__ == "__main__":`' in project.run("myapp.py")
