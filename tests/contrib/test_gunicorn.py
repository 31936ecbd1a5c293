import signal

import pytest

import liteq
from liteq.contrib.gunicorn import install
from tests.support.helpers import sqlite_only
from tests.support.project import Project
from tests.support.servers import call, gunicorn, port_of, slots

APP = """
@jobs.task
def stuck():
    record("stuck")
    wait_at("never")

def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [b"true"]

def on_exit(server, worker):
    record("worker_exit")
"""

INSTALL = 'from liteq.contrib.gunicorn import install\ninstall(globals(), "myapp:jobs"{})\n'


def serve(project, *flags, source="", before="", options="", after="", env=None):
    project.write(APP + source)
    (project.folder / "gunicorn.conf.py").write_text(before + INSTALL.format(options) + after)
    return gunicorn(project, "myapp:wsgi", *flags, env=env)


@pytest.mark.parametrize(
    ("config", "target", "options", "message"),
    [
        ({}, "myapp:jobs", {"concurency": 2}, "Did you mean 'concurrency'"),
        ({}, "myapp:jobs", {"concurrency": 0}, "concurrency=0"),
        ({}, "myapp", {}, "such as 'myapp:jobs'"),
        ({}, liteq.App(), {}, "Name the App in a string"),
        (globals, "myapp:jobs", {}, r"takes globals\(\) first"),
    ],
)
def test_bad_arguments_fail_as_the_file_is_read(config, target, options, message):
    with pytest.raises(liteq.ConfigError, match=message):
        install(config, target, **options)


@sqlite_only
@pytest.mark.parametrize(
    ("flags", "setup", "message"),
    [
        ("-k asgi", {}, "liteq.contrib.asgi.lifespan"),
        ("-k uvicorn.workers.UvicornH11Worker", {}, "liteq.contrib.asgi.lifespan"),
        ("-k gevent", {}, "GeventWorker turns threads into greenlets"),
        ("--timeout 8", {"options": ", drain_timeout=8"}, "drain_timeout=8 is not below"),
        ("", {"after": "def worker_exit(server, worker): pass"}, "Move install() to the end"),
        ("", {"env": {"LITEQ_WORKER_INDEX": "1", "LITEQ_WORKER_COUNT": "2"}}, "Unset them"),
    ],
)
def test_an_unusable_setup_is_refused_before_any_fork(project, flags, setup, message):
    server = serve(project, *flags.split(), **setup)
    assert server.wait(30) == 1
    log = server.log.read_text()
    assert message in log
    assert "Booting worker" not in log
    assert "Traceback" not in log


@sqlite_only
def test_a_wrong_target_halts_the_server_with_advice(project):
    server = serve(project, after='install(globals(), "myapp:job")')
    assert server.wait(30) == 3
    assert "Did you mean 'myapp:jobs'?" in server.log.read_text()


def test_the_server_waits_for_a_migration_and_keeps_its_hooks_and_its_log(tmp_path, empty_postgres):
    hooks = """
def post_worker_init(worker):
    __import__("myapp").record("post_worker_init")
worker_exit = "myapp.on_exit"
"""
    with Project(tmp_path, empty_postgres) as project:
        flags = ("--threads", 2, "--graceful-timeout", 6, "--error-logfile", "errors.log")
        flags += ("--capture-output",)
        server = serve(project, *flags, before=hooks)
        server.log = tmp_path / "errors.log"
        server.log.touch()
        assert call(port_of(server), "GET", "/") == (200, True)
        project.wait_for_log(server, "Run `liteq migrate`")

        project.app.configure(migrate=True)
        job = project.enqueue("stuck")
        project.wait_for_events("stuck")
        server.terminate()

        # worker_exit shows that the default drain ended before gunicorn's patience did.
        assert server.wait(30) == 0
        assert [e["event"] for e in project.events()] == [
            "post_worker_init",
            "stuck",
            "worker_exit",
        ]
        log = server.log.read_text()
        assert "is in slot" not in log  # An INFO line: liteq has configured no logging.
        assert log.count("Booting worker") == 1
        assert job.info().crashes == 0


@sqlite_only
def test_a_preloaded_app_may_use_the_store_and_a_quick_shutdown_skips_the_drain(project):
    flags = ("--preload", "--timeout", 0, "--graceful-timeout", 7200)
    options = ", drain_timeout=3600, poll_interval=3600"
    server = serve(project, *flags, source="stuck.enqueue()", options=options)
    project.wait_for_events("stuck")
    project.enqueue("stuck")
    project.wait_for_events("stuck", 2)
    server.send_signal(signal.SIGINT)
    assert server.wait(30) == 0
    assert slots(project) == {}  # It was marked as stopping, so its jobs count no crash.
