"""The workers' recent counters, as bars for a template to draw."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from liteq._admin.words import span
from liteq._client.info import as_datetime
from liteq._store.store import Store

# In each span, a bar covers a whole number of the store's ten-second periods.
RANGES = {"10m": 600, "1h": 3600, "6h": 6 * 3600, "24h": 24 * 3600}

_BARS = 60


@dataclass(frozen=True)
class Bar:
    height: float  # From 0 to 100.
    label: str


@dataclass(frozen=True)
class Chart:
    key: str
    title: str
    figure: str
    unit: str
    peak: str
    bars: list[Bar]


def charts(store: Store, seconds: int, now: float) -> list[Chart]:
    width = seconds // _BARS
    # Bars keep their bounds from one refresh to the next. The last one is still filling.
    start = (now // width - _BARS + 1) * width
    series: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * _BARS)
    for period, name, value in store.reports.history(seconds):
        if 0 <= (at := int((period - start) // width)) < _BARS:
            series[name][at] += value

    def bars(values: list[float], show: Callable[[float], str]) -> list[Bar]:
        top = max(values)
        return [
            Bar(
                round(max(1.5, 100 * value / top), 1) if value > 0 else 0,
                f"{as_datetime(start + at * width):%H:%M:%S} UTC: {show(value)}",
            )
            for at, value in enumerate(values)
        ]

    def count_chart(key: str, title: str, unit: str) -> Chart:
        values, show = series[key], "{:,.0f}".format
        peak = f"peak {show(max(values))} per {span(width)}"
        return Chart(key, title, show(sum(values)), unit, peak, bars(values, show))

    waited, runs = series["waited"], series["runs"]
    means = [total / count if count else 0.0 for total, count in zip(waited, runs, strict=True)]
    mean = span(sum(waited) / sum(runs)) if sum(runs) else "-"
    peak = f"peak {span(max(means))}"
    return [
        count_chart("done", "Throughput", "done"),
        count_chart("failed", "Failures", "failed attempts"),
        Chart("waited", "Waiting time", mean, "on average", peak, bars(means, span)),
    ]
