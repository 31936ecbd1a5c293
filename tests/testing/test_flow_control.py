"""The sandbox applies flow control as a worker does."""

import pytest

import liteq
from liteq.testing import Sandbox


def test_several_limits_and_computed_rates_follow_the_clock():
    app, ran = liteq.App(), []
    plan = liteq.Limit(rate=lambda tenant: f"{len(tenant)}/h", key=lambda tenant: tenant)
    limits = [plan, liteq.Limit(rate="3/h")]
    send = app.task(lambda tenant: ran.append(tenant), name="send", limit=limits)
    with Sandbox(app) as sandbox:
        app.enqueue_many(send.prepare(tenant) for tenant in ["a"] * 2 + ["bbb"] * 4)
        sandbox.run()
        assert sorted(ran) == ["a", "bbb", "bbb"]
        sandbox.run(until=3700)
        assert sorted(ran[3:]) == ["a", "bbb", "bbb"]


@pytest.mark.parametrize("eager", [False, True])
def test_an_edit_during_the_job_gets_one_more(eager):
    app, ran = liteq.App(), []

    @app.task(unique="waiting")
    def index():
        if not ran:
            assert index.enqueue() == index.enqueue()
        ran.append(liteq.current_job().id)

    with Sandbox(app, eager=eager) as sandbox:
        index.enqueue()
        sandbox.run(raise_errors=True)
    assert len(set(ran)) == len(ran) == 2


def test_a_debounced_job_runs_with_its_last_arguments_when_the_edits_pause():
    app, ran = liteq.App(), []
    save = app.task(lambda text: ran.append(text), name="save", debounce=60, unique_key=lambda: 1)
    with Sandbox(app) as sandbox:
        for text in "abc":
            save.enqueue(text)
            sandbox.run(until=50)
        sandbox.assert_enqueued(save, "c")
        sandbox.run(until=11)
    assert ran == ["c"]


def test_an_item_can_be_asserted_and_its_error_reaches_the_test():
    app = liteq.App()

    @app.batched(size=10)
    def index(docs: list[int]) -> list[int | Exception]:
        return [KeyError(doc) if doc < 0 else doc for doc in docs]

    with Sandbox(app) as sandbox:
        good, bad = index.enqueue(1), index.enqueue(item=-1)
        assert sandbox.assert_enqueued(index, item=1).job == good
        assert sandbox.assert_enqueued(index, -1).job == bad
        with pytest.raises(KeyError):
            sandbox.run(raise_errors=True)
        assert good.result(0) == 1


def test_an_eager_sandbox_runs_what_is_enqueued_together_as_one_call():
    app, calls = liteq.App(), []
    index = app.batched(name="index", max_wait=3600)(lambda items: calls.append(items))
    with Sandbox(app, eager=True):
        index.enqueue(0)
        app.enqueue_many(index.prepare(n) for n in (1, 2))
    assert calls == [[0], [1, 2]]
