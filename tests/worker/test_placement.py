"""Slots, and which worker fires and runs what."""

import signal
import threading
import zlib

import pytest

import liteq
from liteq._model.reports import JobFilter
from liteq._store.schedules import Schedules
from liteq._worker import registry, scheduler
from tests.support import schedules
from tests.support.helpers import wait_for
from tests.support.schedules import HOUR, NOON, idle

site = schedules.site

NAMES = [f"schedule-{n}" for n in range(12)]


def crc_slot(name, count):
    return zlib.crc32(name.encode()) % count + 1


def hourly_app(site, names=NAMES):
    app = site.app()
    task = app.task(name="task")(idle)
    for name in names:
        app.cron("@hourly", name=name)(task)
    return app


def slots_of_next_tick(site):
    """The slot in which each schedule's next job runs."""
    at = site.row(NAMES[0]).next_at
    site.sleep_until(at - 0.2)
    wait_for(lambda: all(row.next_at > at for row in site.store.schedules.load()))
    site.settle()
    slots, jobs = site.slots(), {job.id: job for job in site.jobs()}
    return {row.name: slots[jobs[row.last_job].worker] for row in site.store.schedules.load()}


@pytest.fixture
def rosters(monkeypatch):
    """The slots that each worker has last seen held, by its id."""
    seen, check_peers = {}, registry.Registry.check_peers

    def watched(self, *args):
        result = check_peers(self, *args)
        seen[self.id] = self.slots
        return result

    monkeypatch.setattr(registry.Registry, "check_peers", watched)
    return seen


def test_schedules_run_where_crc32_says_and_the_highest_worker_fills_a_hole(
    site, rosters, monkeypatch
):
    def agreed(slots):
        return all(rosters.get(worker) == slots for worker in site.slots())

    monkeypatch.setattr(scheduler, "_TAKEOVER", HOUR / 2)
    workers = [site.start(hourly_app(site), concurrency=20) for _ in range(3)]
    _, second, third = site.slots()
    assert list(site.slots().values()) == [1, 2, 3]
    wait_for(lambda: agreed([1, 2, 3]))
    assert slots_of_next_tick(site) == {name: crc_slot(name, 3) for name in NAMES}
    workers[0].stop()
    wait_for(lambda: site.slots() == {second: 2, third: 1} and agreed([1, 2]))
    assert slots_of_next_tick(site) == {name: crc_slot(name, 2) for name in NAMES}


def test_a_fixed_slot_stays_put_and_takes_over_from_those_that_are_absent(site):
    site.start(hourly_app(site), {"LITEQ_WORKER_INDEX": "2", "LITEQ_WORKER_COUNT": "3"})
    assert slots_of_next_tick(site) == dict.fromkeys(NAMES, 2)
    for row in site.store.schedules.load():
        if crc_slot(row.name, 3) != 2:
            enqueued_at = site.client.job(row.last_job).info().enqueued_at
            assert enqueued_at.timestamp() >= NOON + HOUR + 1


def test_an_owner_that_does_not_serve_the_queue_fires_for_one_that_does(site):
    def declare():
        app = site.app()
        app.cron("@hourly", name="mail", queue="mail")(idle)
        return app

    queues = ["mail", "other"] if crc_slot("mail", 2) == 2 else ["other", "mail"]
    for queue in queues:
        site.start(declare(), queues=[queue])
    site.pass_tick("mail")
    site.settle()
    assert [site.slots()[job.worker] for job in site.jobs()] == [queues.index("mail") + 1]


def test_a_pin_is_strict_is_reported_while_vacant_and_holds_its_worker(site, caplog, monkeypatch):
    def declare():
        app = site.app()
        app.cron("@hourly", name="pinned", worker=2)(idle)
        app.task(name="anywhere")(idle)
        return app

    monkeypatch.setattr(registry, "_PIN_GRACE", 0)
    first = site.start(declare())
    site.pass_tick("pinned", NOON + HOUR + 2)
    site.client.ref("anywhere").enqueue().result(30)
    assert site.jobs("pinned")[0].stage == "ready"
    assert any(r.levelname == "ERROR" and "holds slot 2" in r.getMessage() for r in caplog.records)
    site.start(declare())
    site.settle()
    first.stop()
    site.pass_tick("pinned")
    site.settle()
    assert [site.slots()[job.worker] for job in site.jobs("pinned")] == [2, 2]


def test_a_heavy_report_on_an_isolated_slot_does_not_hold_up_mail(site, caplog, monkeypatch):
    release = threading.Event()

    def report():
        release.wait(60)

    def declare():
        app = site.app()
        app.cron("@daily", name="report", worker=1)(report)
        app.task(name="mail")(idle)
        return app

    monkeypatch.setattr(registry, "_PIN_GRACE", 0)
    env = {"LITEQ_ISOLATED_WORKERS": "1, 3", "LITEQ_CONCURRENCY": "1"}
    early = site.client.ref("mail").enqueue()
    site.start(declare(), env)
    wait_for(lambda: "Every worker is in an isolated slot" in caplog.text)
    site.pass_tick("report")
    wait_for(lambda: site.jobs("report")[0].stage == "running")
    site.start(declare(), env)
    for job in [early, *(site.client.ref("mail").enqueue() for _ in range(3))]:
        job.result(30)
    placed = {(job.task, job.stage, site.slots()[job.worker]) for job in site.jobs()}
    release.set()
    assert placed == {("report", "running", 1), ("mail", "done", 2)}
    assert [row.profile.concurrency for row in site.store.workers.all()] == [1, 1]


def test_an_isolated_slot_fires_its_share_and_runs_none_of_it(site, monkeypatch):
    monkeypatch.setattr(scheduler, "_TAKEOVER", HOUR / 2)
    for _ in range(2):
        site.start(hourly_app(site), {"LITEQ_ISOLATED_WORKERS": "1"})
    assert slots_of_next_tick(site) == dict.fromkeys(NAMES, 2)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"LITEQ_WORKER_INDEX": "1"}, "Set both or neither"),
        ({"LITEQ_WORKER_INDEX": "3", "LITEQ_WORKER_COUNT": "2"}, "from 1 to the count"),
        ({"LITEQ_WORKER_INDEX": "0", "LITEQ_WORKER_COUNT": "2"}, "LITEQ_WORKER_INDEX=0"),
        ({"LITEQ_ISOLATED_WORKERS": "1,two"}, "LITEQ_ISOLATED_WORKERS='two'"),
    ],
)
def test_a_bad_variable_is_named(env, message, monkeypatch):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(liteq.ConfigError, match=message):
        liteq.Worker(liteq.App())


def test_idle_schedules_are_not_touched_when_workers_come_and_go(site, monkeypatch):
    def declare():
        app = site.app()
        task = app.task(name="task")(idle)
        for n in range(300):
            app.every(HOUR, name=f"idle-{n}")(task)
        app.every(0.05, name="zz-pulse")(task)
        return app

    def pulse():
        last = site.row("zz-pulse").last_at
        wait_for(lambda: site.row("zz-pulse").last_at != last)

    app = declare()
    app.pause(schedule="idle-0")
    site.start(app, poll_interval=0.05)
    pulse()
    before = site.store.schedules.load()[:-1]
    reads, load = {}, Schedules.load

    def counted(self, names=None):
        for name in names or ():
            reads.setdefault(name, []).append(threading.current_thread())
        return load(self, names)

    monkeypatch.setattr(Schedules, "load", counted)
    [resident] = [t for t in threading.enumerate() if t.name == "liteq-store"][-1:]
    visitor = site.start(declare())
    wait_for(lambda: any(t.name == "liteq-store" for t in reads["idle-99"]))
    visitor.stop()
    pulse()
    pulse()
    assert [name for name, readers in reads.items() if resident in readers] == ["zz-pulse"]
    assert site.store.schedules.load()[:-1] == before


def test_ticks_go_on_once_each_when_their_owner_is_killed(project):
    project.write("""
        @jobs.task
        def beat(word):
            record("tick", word=word, planned=liteq.current_job().scheduled_at.timestamp())
    """)
    text = "pulse:\n  task: myapp.beat\n  every: 100ms\n  args: [hi]\n  overlap: allow\n"
    (project.folder / "schedule.yml").write_text(text)
    workers = [project.worker("--schedule", "schedule.yml") for _ in range(2)]
    owner = workers.pop(crc_slot("pulse", 2) - 1)

    def wait_for_a_tick_in(worker):
        seen = len(project.events("tick"))
        wait_for(lambda: worker.pid in [event["pid"] for event in project.events("tick")[seen:]])

    wait_for_a_tick_in(owner)
    owner.send_signal(signal.SIGKILL)
    wait_for_a_tick_in(workers[0])
    store = project.app._core.store
    planned = [job.scheduled_at for _, job in store.reports.jobs(JobFilter(), 10_000)]
    assert len(planned) == len(set(planned)) > 1
    assert {event["word"] for event in project.events("tick")} == {"hi"}
