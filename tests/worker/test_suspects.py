"""Suspicion ends when a job is cleared or the culprit is found, and idles no worker for long."""

import threading

import pytest

import liteq
from liteq._model.job import ProgressUpdate
from liteq._store.sql import claims
from liteq._worker import quarantine
from tests.support.helpers import wait_for
from tests.support.manual_worker import BOOM, ManualWorker, ids
from tests.support.workers import burst, counts, quiet_worker


def crash_twice(app):
    for _ in range(2):
        (doomed := ManualWorker(app)).claim(100)
        doomed.crash()


def claim_alone(app):
    worker = ManualWorker(app)
    [claim] = worker.claim()
    worker.store.jobs.update_progress([ProgressUpdate(claim.id, claim.token, alone=True)])
    return worker, claim


def test_once_the_culprit_is_dead_its_neighbours_run_together(app, echo):
    barrier = threading.Barrier(5)
    innocent = app.task(lambda: barrier.wait(30), name="innocent", retries=0)
    echo.enqueue("poison")
    app.enqueue_many(innocent.prepare() for _ in range(5))
    crash_twice(app)
    claim_alone(app)[0].crash()
    burst(app)
    assert counts(app) == {"done": 5, "dead": 1}


def test_another_culprit_excuses_no_crash_that_it_had_no_part_in(app, echo):
    echo.enqueue("poison")
    crash_twice(app)
    claim_alone(app)[0].crash()
    job = echo.enqueue()
    crash_twice(app)
    assert app._core.store.workers.unexplained_crashes([job.id]) == {job.id: 2}


@pytest.mark.parametrize(("verdict", "crashes"), [("retry", 0), ("snoozed", 0), ("released", 2)])
def test_a_whole_attempt_alone_clears_a_job(app, echo, verdict, crashes):
    job = echo.enqueue()
    crash_twice(app)
    worker, claim = claim_alone(app)
    worker.end(claim, verdict, failure=BOOM)
    assert job.info().crashes == crashes


def test_a_suspect_that_can_never_be_alone_runs_in_the_end(app, echo, monkeypatch):
    monkeypatch.setattr(quarantine, "_FIRST_WAIT", 0.01)
    monkeypatch.setattr(quarantine, "_LONGEST_WAIT", 0.02)
    suspect, release = echo.using(queue="held").enqueue("ran"), threading.Event()
    crash_twice(app)
    app.pause("held")
    endless = app.task(lambda: release.wait(60), name="endless").enqueue()
    with quiet_worker(app):
        try:
            wait_for(lambda: endless.info().state == "running")
            app.resume("held")
            assert suspect.result(30) == "ran"
        finally:
            release.set()


@pytest.mark.parametrize("part", ["arguments", "metadata"])
def test_a_claim_holds_a_bounded_number_of_bytes(app, echo, monkeypatch, part):
    monkeypatch.setattr(claims, "_LARGE_BYTES", 300_000)
    text, worker = "x" * 200_000, ManualWorker(app)
    large = (
        echo.prepare(text) if part == "arguments" else echo.using(metadata={"m": text}).prepare()
    )
    jobs = app.enqueue_many([large, large, large, large, large, echo.prepare()])
    taken = worker.claim(10)
    assert ids(taken) == ids([*jobs[:2], jobs[5]])
    assert [len(claim.payload) + len(claim.extras or "") > 200_000 for claim in taken] == [1, 1, 0]
    assert [(job.info().state, job.info().attempts) for job in jobs[2:5]] == [("ready", 0)] * 3
    liteq.Worker(app).run(burst=True)
    assert [job.result(0) for job in jobs[2:5]] == [text if part == "arguments" else None] * 3
