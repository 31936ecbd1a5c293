"""`liteq worker --processes` and `--reload`."""

import os
import re
import signal

import pytest
from click.testing import CliRunner

from liteq._cli import main
from liteq._supervisor.reload import Watcher
from tests.support.helpers import sqlite_only, wait_for
from tests.support.servers import is_running, slots

pytestmark = sqlite_only

GATED = """
signal.signal(signal.SIGUSR1, lambda *_: record("usr1"))

@jobs.task
async def gated(gate):
    record("began")
    await await_at(gate)
"""


def wait_for_pids(project, count, without=()):
    def pids():
        found = set(slots(project).values())
        return len(found) == count and found.isdisjoint(without) and found

    return wait_for(pids)


def test_a_dead_process_is_replaced_and_one_ctrl_c_drains_and_a_second_does_not(project):
    project.write(GATED)
    supervisor = project.worker("--drain-timeout", 3600, env={"LITEQ_PROCESSES": "2"})
    victim, _ = wait_for_pids(project, 2)
    os.kill(victim, signal.SIGKILL)
    pids = wait_for_pids(project, 2, without=[victim])
    assert f"{victim} was killed by signal 9" in supervisor.log.read_text()

    supervisor.send_signal(signal.SIGUSR1)
    assert {event["pid"] for event in project.wait_for_events("usr1", 2)} == pids

    drained, cut_short = project.enqueue("gated", "soon"), project.enqueue("gated", "never")
    project.wait_for_events("began", 2)
    os.killpg(supervisor.pid, signal.SIGINT)  # As a terminal does.
    wait_for(lambda: not slots(project))
    project.open("soon")
    drained.result(timeout=30)
    assert cut_short.info().state == "running"

    supervisor.terminate()
    assert supervisor.wait(30) == 0
    assert (cut_short.info().state, cut_short.info().crashes) == ("ready", 0)
    assert not any(map(is_running, pids))


def test_a_killed_supervisor_leaves_no_process_even_one_that_holds_the_gil(project):
    project.write("""
        import ctypes

        @jobs.task
        def hog():
            record("began")
            ctypes.PyDLL(None).sleep(3600)
    """)
    supervisor = project.worker("--processes", 2)
    pids = wait_for_pids(project, 2)
    project.enqueue("hog")
    project.wait_for_events("began")
    supervisor.kill()
    wait_for(lambda: not any(map(is_running, pids)))


def test_a_burst_outlives_a_crash_with_an_app_in_hand(project):
    project.write("""
        @jobs.task
        def work(number):
            if number == 0 and not is_open("crashed"):
                (HERE / "crashed.open").touch()
                os._exit(0)

        if __name__ == "__main__":
            from liteq._cli.worker import run
            run(jobs, processes=2, burst=True)
            record("returned")
    """)
    for number in range(20):
        project.enqueue("work", number)
    assert "exited with status 0" in project.run("myapp.py")
    assert project.app.counts()["done"] == 20
    assert len(project.events("returned")) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("del jobs", "'myapp:jobs' names nothing"),
        ("os._exit(7)", "exited with status 7"),
        ("jobs.configure(migrate=False)", "liteq migrate"),
    ],
)
def test_a_first_start_that_fails_ends_the_run(project, source, message):
    project.write(source)
    output = project.run("-m", "liteq", "worker", "myapp:jobs", "--processes", 2, status=1)
    assert output.count(message) == 1


def test_restarts_that_fail_back_off_and_then_end_the_run(project):
    project.write("assert not is_open('broken'), 'a bad deploy'")
    supervisor = project.worker("--processes", 2)
    victim, survivor = wait_for_pids(project, 2)
    project.open("broken")
    os.kill(victim, signal.SIGKILL)
    assert supervisor.wait(30) == 1
    log = supervisor.log.read_text()
    assert re.findall(r"another in (\S+) s", log) == ["0.1", "0.2", "0.4", "0.8", "1.6"]
    assert log.endswith("AssertionError: a bad deploy\n")
    assert not is_running(survivor)


def test_reload_follows_the_code_and_the_schedule_file_and_survives_mistakes(project):
    source = """
        @jobs.task
        def say(word):
            record(f"VERSION {word}")
    """
    project.write(source.replace("VERSION", "old"))
    schedule = project.folder / "schedule.txt"
    schedule.write_text("greet: {task: myapp.say, every: 0.1, args: [hello]}")
    supervisor = project.worker("--reload", "--schedule", schedule)
    project.wait_for_events("old hello")

    project.write("def broken(:")
    project.wait_for_log(supervisor, "SyntaxError")
    project.write(source.replace("VERSION", "new"))
    project.wait_for_events("new hello")
    schedule.write_text("greet: {task: myapp.say, every: 0.1, args: [again]}")
    pid = project.wait_for_events("new again")[0]["pid"]

    supervisor.terminate()
    assert supervisor.wait(30) == 0
    assert not is_running(pid)


def test_the_watcher_sees_sources_come_and_go_and_ignores_the_rest(project):
    folder = project.folder
    for name in ("package", ".git", "env"):
        (folder / name).mkdir()
    (folder / "env/pyvenv.cfg").touch()
    watcher = Watcher([str(folder)])

    def change():
        watcher.look_at = 0.0
        return watcher.changed()

    for name in ("jobs.db", ".git/hook.py", "env/library.py", "package/.#editing.py"):
        (folder / name).touch()
    assert change() is None
    for path in (folder / "package/tasks.py", folder / "schedule.yaml"):
        path.touch()
        assert (change(), change()) == (str(path), None)
        path.unlink()
        assert change() == str(path)


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        ("--processes 0", {}, "--processes=0 cannot be used"),
        ("", {"LITEQ_PROCESSES": "many"}, "LITEQ_PROCESSES='many' cannot be used"),
        ("--processes 2 --concurrency 0", {}, "concurrency=0"),
        ("--processes 2", {"LITEQ_WORKER_INDEX": "1", "LITEQ_WORKER_COUNT": "2"}, "Unset them"),
        ("--reload --burst", {}, "Choose one"),
    ],
)
def test_bad_options_are_refused_before_any_fork(dsn, flags, env, message):
    result = CliRunner().invoke(main, ["worker", "myapp:jobs", *flags.split()], env=env)
    assert result.exit_code == 1
    assert message in result.output
