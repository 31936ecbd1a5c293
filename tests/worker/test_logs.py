"""The application's logging set-up neither hides liteq's lines nor has its own doubled."""

import re

import pytest

from tests.support.helpers import sqlite_only

pytestmark = sqlite_only

APP = """
import io, logging.config

def by_dict():
    handlers = {"out": {"class": "logging.StreamHandler"}}
    root = {"handlers": ["out"], "level": "INFO"}
    logging.config.dictConfig({"version": 1, "handlers": handlers, "root": root})

def by_file():
    logging.config.fileConfig(io.StringIO(
        "[loggers]\\nkeys=root\\n[handlers]\\nkeys=out\\n[formatters]\\nkeys=\\n"
        "[logger_root]\\nhandlers=out\\n[handler_out]\\nclass=StreamHandler\\n"
    ))

def with_no_root():
    logging.config.dictConfig({"version": 1})

def in_lifespan(configure):
    @jobs.worker_lifespan
    def lifespan():
        configure()
        yield

def pay():
    logging.getLogger("shop").warning("own line")
    raise RuntimeError("gateway " + "refused")

jobs.task(pay, retries=0)
jobs.task(pay, name="myapp.pay_in_child", retries=0, executor="process")
"""

COMMAND = ("-m", "liteq", "worker", "myapp:jobs", "--burst")
EMBEDDED = ("-c", "import liteq, myapp; liteq.Worker(myapp.jobs).run(burst=True)")


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        ("by_dict()", COMMAND),
        ("by_file()", (*COMMAND, "--processes", "2")),
        ("with_no_root()", COMMAND),
        ("in_lifespan(by_dict)", COMMAND),
        ("in_lifespan(by_file)", EMBEDDED),
        ("in_lifespan(with_no_root)", EMBEDDED),
    ],
)
def test_each_failure_is_logged_once(project, setup, command):
    project.write(APP + setup)
    project.enqueue("pay")
    project.enqueue("pay_in_child")
    assert project.run(*command).count("\nRuntimeError: gateway refused") == 2


def test_a_logger_can_still_be_disabled_on_purpose(project):
    project.write(APP + "logging.getLogger('liteq.job').disabled = True")
    project.enqueue("pay")
    said = project.run(*COMMAND)
    assert "own line" in said
    assert "gateway refused" not in said


@pytest.mark.parametrize(
    "setup",
    [
        "shop.addHandler(logging.StreamHandler(sys.stdout))",
        "shop.addHandler(logging.FileHandler('shop.log'))",
        "shop.addHandler(logging.NullHandler())",
        "shop.addHandler(handler := logging.StreamHandler()); handler.setLevel('ERROR')",
        "shop.addHandler(handler := logging.StreamHandler()); handler.addFilter(lambda _: False)",
        "logging.getLogger('liteq').addHandler(logging.StreamHandler())",
        "in_lifespan(lambda: logging.root.addHandler(logging.StreamHandler()))",
    ],
)
def test_the_command_prints_what_the_application_does_not(project, setup):
    project.write(f"{APP}shop = logging.getLogger('shop')\n{setup}")
    project.enqueue("pay")
    project.enqueue("pay_in_child")
    said = project.run(*COMMAND)
    assert (said.count("own line"), said.count("\nRuntimeError: gateway refused")) == (2, 2)


def test_every_line_of_a_quick_run_is_printed_once_and_in_order(project):
    project.write("""
        @jobs.task(retries=0)
        def work(n):
            if n == 300 and not (pid := os.fork()):
                import logging
                logging.getLogger("shop").warning("from a fork")
                os._exit(0)
            elif n == 300:
                os.waitpid(pid, 0)
            assert n % 100
    """)
    work = project.app.ref("myapp.work")
    jobs = project.app.enqueue_many(work.prepare(n) for n in range(1, 551))
    worker = project.worker("--concurrency", "1")
    project.wait_for_log(worker, f"Job {jobs[-1].id} ")  # With no later line to push it out.
    text = worker.log.read_text()
    lines = re.findall(r"(?m)^\d{4}-\d\d-\d\d [\d:]{8},\d{3} \[\d+\] \w+ Job (\d+) ", text)
    assert (list(map(int, lines)), text.count("from a fork")) == ([job.id for job in jobs], 1)
