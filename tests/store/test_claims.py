"""What goes in, and the order in which it comes out."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from liteq import JobNotFound
from liteq._model.stored import Extras, read_extras
from tests.support.helpers import every_driver
from tests.support.manual_worker import ids, new_job, outcome, text

pytestmark = every_driver


@pytest.mark.parametrize("tasks", ["t", "tu"], ids=["one lane", "many lanes"])
def test_higher_priority_comes_first_and_then_the_oldest(worker, tasks):
    priorities = [0, 5, -3, 5, 0, 2**31 - 1, -(2**31) + 1, 5, 0, 1]
    jobs = [
        new_job(tasks[n % len(tasks)], f"q{n % (2 * len(tasks) - 1)}", priority)
        for n, priority in enumerate(priorities)
    ]
    made = worker.store.jobs.enqueue(jobs).ids
    expected = [job for _, job in sorted(zip([-p for p in priorities], made, strict=True))]
    batches = [ids(worker.claim(room)) for room in (2, 0, 1, 4, 50, 1)]
    assert batches == [expected[:2], [], expected[2:3], expected[3:7], expected[7:], []]


@pytest.mark.parametrize("kind", [{}, {"expires_in": 1000.0}], ids=["simple", "general"])
def test_a_batch_keeps_its_order_and_its_text(worker, kind):
    payloads = [f'["{n} \'?%s $1 \\\\n é😀"]' for n in range(450)]
    made = worker.store.jobs.enqueue([new_job(payload=payload, **kind) for payload in payloads]).ids
    claimed = [(claim.id, text(claim.payload)) for claim in worker.claim(500)]
    assert claimed == list(zip(made, payloads, strict=True))


def test_a_batch_is_all_or_nothing(worker):
    with pytest.raises(JobNotFound, match="999"):
        worker.store.jobs.enqueue([new_job(), new_job(extras=Extras(parents=(999,)))])
    assert worker.counts() == {}


@pytest.mark.parametrize("extras", [None, Extras(retries=3, metadata='{"a":"é"}')])
def test_a_claim_describes_its_job(worker, extras):
    before = worker.store.now()
    job = worker.add("u", "mail ü", 7, "[1]", extras=extras)
    worker.pass_time(100)
    [claim] = worker.claim()
    assert (claim.id, claim.task, claim.queue, text(claim.payload)) == (job, "u", "mail ü", "[1]")
    assert (claim.attempt, claim.failures, claim.crashes, claim.pin) == (1, 0, 0, 0)
    assert (claim.gate, bool(claim.plain), bool(claim.expired)) == (None, True, False)
    assert read_extras(claim.extras) == (extras or Extras())
    assert 99.9 < claim.waited < 200
    assert before - 0.1 < claim.scheduled_at < before + 99
    assert (worker.state(job), worker.row(job).worker) == ("running", "w")


def test_a_worker_takes_only_what_it_asks_for(worker):
    unknown, elsewhere, pinned = worker.add("new"), worker.add(queue="other"), worker.add(pin=2)
    paused, ours = worker.add(queue="paused"), worker.add(priority=-1)
    worker.store.jobs.pause_queue("paused", True)
    assert ids(worker.claim(9, queues=["q", "paused"])) == [ours]
    assert ids(worker.claim(9, pins=[2])) == [pinned]
    assert ids(worker.claim(9, tasks=["t", "new"])) == [unknown, elsewhere]
    worker.store.jobs.pause_queue("paused", False)
    assert ids(worker.claim(9)) == [paused]


def test_an_unregistered_worker_gets_nothing(worker):
    worker.store.workers.retire(worker.id)
    worker.add()
    assert worker.claim() == []
    worker.add("u")
    assert worker.claim() == []
    assert worker.counts() == {"ready": 2}


def test_a_delayed_job_waits_for_its_time(worker):
    assert worker.finish_and_claim(room=1).due_in is None
    run_at = worker.store.now() + 2000
    late, soon, past = worker.add(run_at=run_at), worker.add(delay=1000.0), worker.add(run_at=1.0)
    result = worker.finish_and_claim(room=9)
    assert ids(result.claims) == [past]
    assert 900 < result.due_in <= 1000
    worker.pass_time(1001)
    assert ids(worker.claim(9)) == [soon]
    worker.pass_time(1000)
    [claim] = worker.claim(9)
    assert (claim.id, claim.scheduled_at) == (late, pytest.approx(run_at, abs=0.001))
    assert claim.waited < 100


def test_one_transaction_finishes_and_claims(worker):
    made = worker.add_many(7)
    result = worker.finish_and_claim([outcome(claim) for claim in worker.claim(4)], room=2)
    assert (ids(result.claims), result.refused, result.dead_ids) == (made[4:6], [], [])
    assert worker.counts() == {"done": 4, "running": 2, "ready": 1}


def test_workers_side_by_side_never_share_a_job(worker):
    made = worker.add_many(200)

    def drain(name):
        peer, taken = worker.peer(name), []
        while (result := peer.finish_and_claim(room=7)).claims or result.contended:
            assert len(result.claims) <= 7
            taken += ids(result.claims)
        return taken

    with ThreadPoolExecutor(4) as pool:
        assert sorted(job for taken in pool.map(drain, "abcd") for job in taken) == made
