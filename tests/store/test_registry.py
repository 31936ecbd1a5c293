"""Workers' slots, their retirement, their locks and the wake-ups that wake them."""

from concurrent.futures import ThreadPoolExecutor

from liteq._model.job import ProgressUpdate
from liteq._model.stored import Wakeup, read_failures
from liteq._model.worker import Counter
from liteq._store import calls
from tests.support.helpers import every_driver, wait_for
from tests.support.listening import hear, listening
from tests.support.manual_worker import BOOM

pytestmark = every_driver


def slots(worker):
    return {member.id: member.slot for member in worker.store.workers.check_peers("w").workers}


def test_a_worker_takes_the_lowest_free_slot(worker):
    assert [worker.peer(name).record.slot for name in "abb"] == [2, 3, 3]
    worker.store.workers.reslot("a", None)
    worker.store.workers.reslot("b", 1)
    assert slots(worker) == {"w": 1, "a": None, "b": 3}
    assert (worker.peer("c").record.slot, worker.peer("fixed", slot=7).record.slot) == (2, 7)
    worker.store.workers.retire("w")
    worker.store.workers.reslot("b", 1)
    assert slots(worker) == {"a": None, "b": 1, "c": 2, "fixed": 7}


def test_workers_that_join_at_once_get_a_slot_each(worker):
    with ThreadPoolExecutor(5) as pool:
        assert sorted(one.record.slot for one in pool.map(worker.peer, "abcde")) == [
            2,
            3,
            4,
            5,
            6,
        ]


def test_retiring_a_dead_worker_counts_a_crash(worker):
    doomed = worker.peer("doomed")
    ours = worker.start()
    worker.add_many(2)
    beside, alone = doomed.claim(2)
    worker.store.jobs.update_progress([ProgressUpdate(alone.id, alone.token, alone=True)])
    taken, dead_ids = doomed.crash()
    assert (sorted(taken), dead_ids) == ([beside.id, alone.id], [alone.id])
    assert doomed.crash() == ([], [])
    assert worker.store.workers.check_peers("w").held == {(ours.id, ours.token): False}
    assert read_failures(worker.row(alone.id).errors)[-1].type == "WorkerCrashed"
    assert worker.end(beside).refused == [beside.id]
    assert doomed.claim() == []
    [again] = worker.claim()
    assert (again.id, again.attempt, again.failures, again.crashes) == (beside.id, 2, 0, 1)


def test_a_shutdown_is_no_crash(worker):
    stopping, job = worker.peer("stopping"), worker.add()
    stopping.claim()
    worker.store.workers.reslot("stopping", None)
    assert worker.store.workers.retire("stopping", stopping.record.heartbeat_at) == ([job], [])
    worker.peer("leaving").claim()
    assert worker.store.workers.retire("leaving") == ([job], [])
    [claim] = worker.claim()
    assert (claim.attempt, claim.crashes) == (1, 0)


def test_a_worker_that_has_reported_since_is_not_retired(worker):
    [seen] = worker.store.workers.check_peers("w").workers
    claim = worker.start()
    worker.pass_time(1)
    worker.store.workers.heartbeat("w")
    assert worker.store.workers.retire("w", seen.heartbeat_at) == ([], [])
    assert worker.end(claim).refused == []


def test_batches_of_counters_add_up_and_each_counts_once(worker):
    workers = worker.store.workers
    for batch, runs in [(1, 2), (1, 2), (2, 3)]:
        assert workers.add_counters("w", [Counter("q", "t", "runs", runs)], batch)
    workers.retire("w", worker.record.heartbeat_at)
    assert workers.add_counters("w", [Counter("q", "t", "runs", 3)], 2)
    assert worker.store.reports.totals() == [Counter("q", "t", "runs", 5)]
    assert sum(value for _, _, value in worker.store.reports.history(1000)) == 5


def test_the_lock_of_a_live_peer_in_the_same_process_is_seen_to_be_held(worker):
    with listening(worker.store, "a1") as watcher, listening(worker.store, "b2") as peer:
        assert peer.locked
        assert watcher.unlocked(["b2"]) == peer.unlocked(["a1"]) == set()


def test_each_change_sends_its_wakeup(worker):
    store = worker.store
    worker.end(dead := worker.start(), "dead", failure=BOOM)
    with listening(worker.store) as listener:
        for change, wakeup in [
            (lambda: None, Wakeup.WORK),  # A new listener may just have missed one.
            (worker.add, Wakeup.WORK),
            (lambda: worker.add_many(2), Wakeup.WORK),
            (lambda: worker.add(delay=100.0), Wakeup.WORK),
            (lambda: worker.pass_time(101), Wakeup.WORK),
            (lambda: store.database.run(calls.retry(dead.id, {})), Wakeup.WORK),
            (lambda: store.jobs.pause_queue("q", False), Wakeup.WORK),
            (lambda: store.database.run(calls.cancel(dead.id, 60.0)), Wakeup.CONTROL),
            (lambda: worker.peer("new"), Wakeup.CONTROL),
            (lambda: store.workers.retire("new"), Wakeup.CONTROL),
            (lambda: store.schedules.pause("s", True), Wakeup.SCHEDULES),
        ]:
            change()
            hear(listener, wakeup)
            wait_for(lambda: not listener.wait(0.03))  # Lets its echo pass.
