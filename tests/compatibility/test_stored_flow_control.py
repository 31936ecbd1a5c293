"""What flow control stores. As in test_stored_formats.py, mend the code and leave the value."""

import json

import liteq
from tests.compatibility.test_stored_formats import columns, send
from tests.support.helpers import wait_for
from tests.support.manual_worker import BOOM, ManualWorker
from tests.support.sql import sql
from tests.support.workers import quiet_worker


def by_recipient(to):
    return to


def test_the_names_and_rules_of_several_gates(app, dsn):
    limits = [
        liteq.Limit(lambda to: 1, key=by_recipient),
        liteq.Limit(rate="3/10s", name="smtp"),
        liteq.Limit(9),
    ]
    task = app.task(send, name="send", limit=limits, fair=by_recipient, queue="q", priority=2)
    job, _ = task.enqueue("Ada"), task.enqueue("Ada")
    gates = ["send\tAda", "smtp\t", "send #2\t", "\tsend\tq\t2\tAda"]
    line = "\n".join(gates)
    assert columns(dsn, job, "gate, extras") == (
        line,
        '{"rule":{"running":1,"window":0.0,"computed":true,"also":['
        '{"starts":3,"window":10.0},{"running":9,"window":0.0},{"fair":1}]}}',
    )
    ManualWorker(app).advance()
    assert set(sql(dsn, "SELECT gate, line FROM liteq_places")) == {(g, line) for g in gates}
    assert sql(dsn, "SELECT line, gate, priority FROM liteq_lines") == [(line, gates[0], 2)]


def test_a_debounced_job_that_follows_another(app, dsn):
    task = app.task(send, name="send", debounce=5, unique_key=by_recipient)
    earlier, worker = task.enqueue("Ada"), ManualWorker(app)
    worker.move_clock(6)
    worker.take()
    assert columns(dsn, job := task.enqueue("Ada"), "stage, unique_key, extras") == (
        "blocked",
        "Ada",
        f'{{"joins_waiting":true,"debounce":[5.0,50.0],"follows":{earlier.id}}}',
    )
    assert columns(dsn, earlier, "unique_key") == ("Ada\tearlier",)
    assert sql(dsn, "SELECT child, parent FROM liteq_links") == [(job.id, earlier.id)]


def test_an_item_and_its_workers_row(app, dsn):
    task = app.batched(name="index", size=8, max_wait=2, fair=lambda item: item)(lambda items: None)
    job, worker = task.enqueue(7), ManualWorker(app)
    worker.end(worker.take()[0].claim, "retry", failure=BOOM, batch_size=4, delay=3600)
    assert columns(dsn, job, "payload, extras") == (
        "[[7],{}]",
        '{"rule":{"fair":8},"batch_size":4}',
    )
    worker.crash()
    with quiet_worker(app):
        [(profile,)] = wait_for(lambda: sql(dsn, "SELECT profile FROM liteq_workers"))
    declared = json.loads(profile)
    assert (declared["batches"], declared["need_version_2"]) == ({"index": [8, 2.0]}, ["index"])
