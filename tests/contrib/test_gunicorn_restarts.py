"""Four real gunicorn workers under HTTP load, through every way that gunicorn replaces them."""

import http.client
import itertools
import os
import re
import signal
import threading
import zlib
from contextlib import contextmanager, suppress

import pytest

from tests.support.helpers import wait_for
from tests.support.servers import call, gunicorn, port_of, slots

INTERVAL = 0.5
MAX_REQUESTS = 100
SCHEDULES = ("alpha", "beta", "gamma", "delta", "epsilon")

APP = f"""
from liteq.contrib.asgi import wrap

def tick(name):
    job = liteq.current_job()
    record("tick", name=name, id=job.id, planned=job.scheduled_at.timestamp())

ticker = jobs.task(tick)
for name in {SCHEDULES}:
    jobs.every({INTERVAL}, name=name, args=[name], overlap="allow", catch_up="all")(ticker)

@jobs.task(retries=0)
def work(number):
    record("work", number=number)

@jobs.task(retries=0)
def long():
    record("long")
    while not is_open("long"):
        time.sleep(0.1)

work.enqueue("at import")  # With preload_app, the master has the store open when it forks.

def wsgi(environ, start_response):
    number = environ["QUERY_STRING"]
    answer = work.enqueue(int(number)).id if number else 0
    start_response("200 OK", [])
    return [b"%d" % answer]

async def without_lifespan(scope, receive, send):
    assert scope["type"] == "http"
    number = scope["query_string"]
    answer = (await work.aenqueue(int(number))).id if number else 0
    await send(dict(type="http.response.start", status=200))
    await send(dict(type="http.response.body", body=b"%d" % answer))

asgi = wrap(without_lifespan, jobs, drain_timeout=0.2)
"""

CONFIG = """
from liteq.contrib.gunicorn import install
install(globals(), "myapp:jobs", drain_timeout=0.2)
"""

# A request to a process that is going away may be dropped. It then counts as not accepted.
DROPPED = (OSError, http.client.HTTPException)


@contextmanager
def load(port, first=1):
    """Up to 20 requests a second. Gives the numbers that the server has accepted."""
    accepted, refused, stop = [], [], threading.Event()

    def send():
        for number in range(first, first + 900):
            with suppress(*DROPPED):
                status, _ = call(port, "POST", f"/?{number}")
                (accepted if status == 200 else refused).append(number)
            if stop.wait(0.05):
                return

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield accepted
    finally:
        stop.set()
        thread.join()
    assert refused == []


def settle(project, count, without=()):
    """Wait until slots 1 to `count` are held, and by none of these pids."""

    def settled():
        held = slots(project)
        complete = sorted(held) == list(range(1, count + 1))
        return complete and set(held.values()).isdisjoint(without) and held

    return wait_for(settled)


def retired(server):
    """The pids that have reached max_requests, in gunicorn's words or in uvicorn's."""
    pattern = r"\[(\d+)\] \[\w+\] (?:Autorestarting worker|Maximum request limit)"
    return set(map(int, re.findall(pattern, server.log.read_text())))


def ticks(project, name):
    return [event for event in project.events("tick") if event["name"] == name]


def wait_for_crc32_placement(project):
    """Until every schedule's three latest ticks have run in the process of its own slot."""

    def placed():
        held = slots(project)
        return all(
            [tick["pid"] for tick in ticks(project, name)[-3:]]
            == [held.get(zlib.crc32(name.encode()) % 4 + 1)] * 3
            for name in SCHEDULES
        )

    wait_for(placed)


@pytest.mark.parametrize(
    ("dsn", "kind"), [("sqlite", "wsgi"), ("postgres", "asgi")], indirect=["dsn"]
)
def test_nothing_is_lost_or_doubled(project, kind):
    assert {zlib.crc32(name.encode()) % 4 for name in SCHEDULES} == {0, 1, 2, 3}
    project.write(APP)
    if kind == "wsgi":
        (project.folder / "gunicorn.conf.py").write_text(CONFIG)
        flags = []
    else:
        flags = ["--preload", "--worker-class", "uvicorn.workers.UvicornWorker"]
    server = gunicorn(project, f"myapp:{kind}", "-w", 4, "--max-requests", MAX_REQUESTS, *flags)
    port = port_of(server)
    first = settle(project, 4)
    long = project.enqueue("long")
    project.wait_for_events("long")

    with load(port) as accepted:
        wait_for_crc32_placement(project)
        server.send_signal(signal.SIGHUP)
        settle(project, 4, without=first.values())
        project.wait_for_events("long", 2)

        server.send_signal(signal.SIGTTIN)
        settle(project, 5)
        server.send_signal(signal.SIGTTOU)
        settle(project, 4)

        earlier = retired(server)
        for _ in range(5 * MAX_REQUESTS):
            if retired(server) == earlier:
                with suppress(*DROPPED):
                    call(port, "GET", "/")
        wait_for(lambda: retired(server) > earlier)

    # A worker that has reached its limit may not have left yet.
    settle(project, 4, without=retired(server))

    def holder():
        pid = project.events("long")[-1]["pid"]
        return pid in settle(project, 4).values() and pid

    victim = wait_for(holder)
    assert long.info().crashes == 0
    runs = len(project.events("long"))
    os.kill(victim, signal.SIGKILL)
    with load(port, first=1000) as accepted_later:
        settle(project, 4, without=[victim])
        project.wait_for_events("long", runs + 1)
        wait_for_crc32_placement(project)

    project.open("long")
    long.result(timeout=30)
    assert long.info().crashes == 1
    assert accepted
    assert accepted_later
    expected = {"at import", *accepted, *accepted_later}
    wait_for(lambda: expected <= {event["number"] for event in project.events("work")})
    wait_for(lambda: all_ticks_have_run(project))
    server.terminate()
    assert server.wait(30) == 0
    assert project.app.counts()["dead"] == 0
    assert slots(project) == {}


def all_ticks_have_run(project):
    """Has each planned time run? It is a failure if two jobs share one, or come too close."""
    gaps = []
    for name in SCHEDULES:
        # A job whose worker was killed runs again, under the same id.
        times = sorted({tick["id"]: tick["planned"] for tick in ticks(project, name)}.values())
        gaps += [later - earlier for earlier, later in itertools.pairwise(times)]
    assert min(gaps) > INTERVAL - 0.001
    return max(gaps) < INTERVAL + 0.001
