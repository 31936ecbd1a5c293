"""How often a worker stores its counters."""

import time
from types import SimpleNamespace

import pytest

from liteq._store.sql import stats
from liteq._worker.counters import Counters
from liteq._worker.options import resolve
from liteq._worker.registry import Registry


@pytest.mark.parametrize(("queues", "pause"), [(0, 10), (1, 1), (100, 1), (500, 5), (10_000, 10)])
def test_many_counters_wait_longer_but_never_put_off_a_heartbeat(app, queues, pause):
    counters = Counters({})
    registry = Registry(app._core, app._core.store, resolve({}, {}), print, counters)
    for number in range(queues):
        counters.add(f"queue{number}", "task", "runs")
    assert registry.heartbeat_at(counters) == pause


def test_many_counters_are_stored_in_parts_and_each_once(app):
    counters = Counters({})
    registry = Registry(app._core, app._core.store, resolve({}, {}), print, counters)
    registry.join(SimpleNamespace(locked=False))

    def stored():
        return [row.value for row in app._core.store.database.read(stats.totals)]

    for number in range(3500):
        counters.add(f"queue{number}", "task", "runs")
    registry.heartbeat(counters)
    assert stored() == [1] * 1000
    assert registry.heartbeat_at(counters) <= time.monotonic()
    registry.leave(counters)
    assert stored() == [1] * 3500
