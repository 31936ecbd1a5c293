"""How often a worker stores its counters."""

import pytest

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
