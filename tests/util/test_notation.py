from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liteq._errors import ConfigError
from liteq._util.checks import MAX_SECONDS
from liteq._util.notation import parse_duration, parse_rate, parse_time

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=60)
PIECES = ["0", "1", "30", "9" * 400, ".", ",", ":", "-", "/", " per ", " ", "s", "M", "day", "²"]
near_misses = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("90", 90),
        ("0", 0),
        ("1.5", 1.5),
        (".5s", 0.5),
        ("010", 10),
        ("9ms", 0.009),
        ("5m", 300),
        ("1h30m", 5400),
        (" 1H\xa030 Min ", 5400),
        ("1 hour and 30 minutes", 5400),
        ("1h, 5s", 3605),
        ("2 days", 172_800),
        ("1w", 604_800),
        ("1H30M", 5400),
        ("2M 30S", 150),
        ("5 MIN", 300),
        ("5MS", 0.005),
    ],
)
def test_durations(text, expected):
    assert parse_duration(text, "every") == expected


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("12:30", "12h30m"),
        ("1,5", "1.5 or 1500"),
        ("1,5h", "1.5 or 1500"),
        ("1 month", "30d"),
        *[(text, "minutes or months") for text in ("1M", " 6 M ", "1.5M", "1M 2d", "1M12h")],
        ("2030-01-31 09:00", "It is a date"),
        ("9" * 400, "under 1,000 years"),
        *[(text, "as in 90") for text in ("", "h", "-5", "1h30", "1 30m", "1m1m", "nan", "1h,")],
    ],
)
def test_an_unclear_duration_is_refused_with_a_remedy(text, remedy):
    with pytest.raises(ConfigError, match=f"^every='{text[:20]}.*{remedy}"):
        parse_duration(text, "every")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("100/min", (100, 60)),
        ("5/s", (5, 1)),
        ("100/m", (100, 60)),
        ("100 PER MINUTE", (100, 60)),
        (" 10 / Hour ", (10, 3600)),
        ("3/10s", (3, 10)),
        ("1/250ms", (1, 0.25)),
        ("1000 per day", (1000, 86_400)),
        ("7 PER 1h 30m", (7, 5400)),
    ],
)
def test_rates(text, expected):
    assert parse_rate(text) == expected


@pytest.mark.parametrize(
    "text", [100, None, "100", "0/s", "1.5/s", "1,000/s", "5/0s", "5/10", "5/month", "9999999999/s"]
)
def test_an_unusable_rate_is_refused(text):
    with pytest.raises(ConfigError, match=f"^rate={text!r}.*Give"):
        parse_rate(text)


@pytest.mark.parametrize("text", ["100/M", "100 / 3M", "100 per M"])
def test_a_rate_could_be_a_monthly_quota(text):
    with pytest.raises(ConfigError, match="minutes or months"):
        parse_rate(text)


def test_a_timeout_is_never_months():
    assert parse_duration("5M", "timeout", short=True) == 300


@pytest.mark.parametrize(
    "text",
    [
        *("2030-01-31T09:00Z", "2030-01-31t09:00z", "2030-01-31T10:00:00.000+01:00"),
        *("2030-01-31 09:00 UTC", " 2030-01-31\xa009:00:00 gmt\n", "2030-01-31 04:00:00 -0500"),
        *("Thu 2030-01-31 09:00:00 UTC", "2030-01-31 09:00:00 UTC (in 3h 20m)"),
    ],
)
def test_times(text):
    assert parse_time(text) == datetime(2030, 1, 31, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        *("", "tomorrow", "01/02/2030 09:00 UTC", "2030-01-31 09:00 CST", "2030-01-31 UTC"),
        *("Fri 2030-01-31 09:00 UTC", "2030-01-31 09:00+01:00 UTC", "2030-01-31 09:00 UTC+2"),
    ],
)
def test_an_unclear_time_is_never_taken_for_an_instant(text):
    at = parse_time(text)
    assert at is None or at.tzinfo is None


@repeatable
@given(st.integers(0, 999), st.integers(0, 59), st.integers(0, 59), st.sampled_from(["", " "]))
def test_the_parts_of_a_duration_add_up(hours, minutes, seconds, gap):
    text = f"{hours}{gap}h{gap}{minutes:02}m{gap}{seconds}s"
    assert parse_duration(text, "every") == hours * 3600 + minutes * 60 + seconds


@repeatable
@given(near_misses)
def test_any_text_is_read_within_range_or_refused(text):
    with suppress(ConfigError):
        assert 0 <= parse_duration(text, "every") <= MAX_SECONDS
    for rate in (text, f"5/{text}"):
        with suppress(ConfigError):
            count, window = parse_rate(rate)
            assert count >= 1
            assert 0 < window <= MAX_SECONDS
