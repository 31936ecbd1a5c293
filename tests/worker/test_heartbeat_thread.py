"""The thread that sends heartbeats runs nothing of the application's, and outlasts faults."""

import dataclasses
import logging
import threading

import pytest

from tests.support.helpers import wait_for
from tests.support.workers import quiet_worker, reach


class Stuck(logging.Handler):
    """Blocks on the worker's own lines, as a handler does whose collector has gone."""

    def __init__(self):
        super().__init__()
        self.entered, self.freed, self.lines = threading.Event(), threading.Event(), []

    def emit(self, record):
        self.entered.set()
        self.freed.wait()
        self.lines.append(record.getMessage())


@pytest.fixture
def stuck(caplog):
    caplog.set_level(logging.INFO, "liteq.worker")
    logging.getLogger("liteq.worker").addHandler(handler := Stuck())
    yield handler
    handler.freed.set()
    logging.getLogger("liteq.worker").removeHandler(handler)


def test_a_log_handler_that_blocks_stops_no_heartbeat(app, echo, stuck):
    with quiet_worker(app, heartbeat_interval=0.05):
        assert stuck.entered.wait(30)
        (first,) = app.admin.status().workers
        wait_for(lambda: app.admin.status().workers[0].heartbeat_at > first.heartbeat_at)
        reach(echo.enqueue(), "done")
        assert not stuck.lines
        stuck.freed.set()
    assert "is in slot" in stuck.lines[0]
    assert "is stopping" in stuck.lines[-1]


def test_a_schedule_s_arguments_are_encoded_on_another_thread(app):
    readers = set()

    @dataclasses.dataclass
    class Report:
        title: str

        def __getattribute__(self, name):
            if name == "title":
                readers.add(threading.current_thread().name)
            return super().__getattribute__(name)

    sent = threading.Event()

    @app.task(name="send")
    def send(report: Report):
        sent.set()

    app.every(0.1, args=(Report("weekly"),))(send)
    with quiet_worker(app):
        assert sent.wait(30)
    assert "liteq-key" in readers
    assert "liteq-store" not in readers


def test_a_timer_that_keeps_failing_does_not_keep_a_dead_peer_s_job(project):
    project.write("""
        from liteq._worker.inbox import InboxReader

        @jobs.task
        def work():
            if liteq.current_job().attempt == 1:
                wait_at("never")

        if os.environ.get("BROKEN"):
            InboxReader.due_at = lambda self: 0.0
            InboxReader.make_pass = lambda self: 1 / 0
    """)
    first, job = project.worker(), project.enqueue("work")
    wait_for(lambda: job.info().state == "running")
    project.wait_for_log(project.worker(env={"BROKEN": "1"}), "will keep trying")
    first.kill()
    assert job.result(30) is None
