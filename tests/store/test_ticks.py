"""A schedule's tick: a compare-and-set and an insert, in one transaction."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from liteq import JobNotFound
from liteq._model.schedule import ScheduleRow, ScheduleWrite
from liteq._model.stored import Extras
from tests.support.helpers import every_driver
from tests.support.manual_worker import new_job

pytestmark = every_driver


def write(worker, row, *jobs, **options):
    [result] = worker.store.schedules.write([ScheduleWrite(row, list(jobs), **options)], "w")
    return result


def test_one_writer_wins_each_version(worker):
    row = ScheduleRow("s")
    with ThreadPoolExecutor(4) as pool:
        for tick in (1, 2, 3):
            rivals = [replace(row, next_at=tick + n / 8) for n in range(4)]
            results = list(pool.map(lambda rival: write(worker, rival, new_job()), rivals))
            [row] = [result.row for result in results if result.written]
            assert all(result.held or result.row == row for result in results)
            assert (worker.store.schedules.load(), row.version) == ([row], tick)
            assert worker.counts() == {"ready": tick}


def test_a_tick_whose_job_is_refused_does_not_advance(worker):
    row = write(worker, ScheduleRow("s", next_at=1.0)).row
    with pytest.raises(JobNotFound):
        write(worker, replace(row, next_at=2.0), new_job(), new_job(extras=Extras(parents=(999,))))
    assert (worker.store.schedules.load(["s"]), worker.counts()) == ([row], {})


def test_an_exclusive_tick_is_skipped_while_the_last_one_runs(worker):
    first = write(worker, ScheduleRow("s"), new_job(), exclusive=True, take=True)
    assert first.claim.id == first.row.last_job
    second = write(worker, replace(first.row, next_at=9.0), new_job(), exclusive=True)
    assert (second.written, second.skipped, second.row.next_at) == (True, 1, 9.0)
    assert worker.counts() == {"running": 1}
    assert worker.end(first.claim).refused == []
    third = write(worker, second.row, new_job(), exclusive=True)
    assert (third.skipped, third.row.skipped) == (0, 1)
    assert worker.counts() == {"done": 1, "ready": 1}


def test_a_tick_in_a_paused_queue_is_not_taken(worker):
    worker.store.jobs.pause_queue("q", True)
    assert write(worker, ScheduleRow("s"), new_job(), take=True).claim is None
    assert worker.counts() == {"ready": 1}


def test_a_pause_beats_a_tick_that_was_planned_before_it(worker):
    row = write(worker, ScheduleRow("s", next_at=1.0)).row
    worker.store.schedules.pause("s", True)
    result = write(worker, row, new_job())
    assert (result.written, result.row.paused, worker.counts()) == (False, True, {})
