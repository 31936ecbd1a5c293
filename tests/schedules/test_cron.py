import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liteq._errors import ConfigError
from liteq._schedules.cron import Cron

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=50)
MINUTE = timedelta(minutes=1)
NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)  # A Thursday.


def firings(cron, start, count):
    return [start := cron.next_after(start) for _ in range(count)]


def watch_the_clock(minutes, hours, follows_clock, zone, start, end):
    """Debian's cron daemon: wake each minute, and compare the wall clock with its furthest yet."""
    furthest = start.astimezone(zone).replace(tzinfo=None)
    for step in range(1, (end - start) // MINUTE + 1):
        now = start + step * MINUTE
        wall = now.astimezone(zone).replace(tzinfo=None)
        unseen = [furthest + (n + 1) * MINUTE for n in range((wall - furthest) // MINUTE)]
        furthest = max(furthest, wall)
        due = [wall] if follows_clock else unseen
        if any(time.minute in minutes and time.hour in hours for time in due):
            yield now.timestamp()


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2026-03-29"),
        ("Europe/Berlin", "2026-10-25"),
        ("America/New_York", "2026-03-08"),
        ("America/New_York", "2026-11-01"),
        ("Australia/Lord_Howe", "2026-04-05"),  # By half an hour.
        ("Australia/Lord_Howe", "2026-10-04"),
        ("America/Sao_Paulo", "2018-02-18"),  # At midnight.
        ("America/Sao_Paulo", "2018-11-04"),
        ("America/Santiago", "2024-04-07"),
        ("America/Santiago", "2024-09-08"),
        ("Antarctica/Troll", "2024-03-31"),  # By two hours.
        ("Antarctica/Troll", "2024-10-27"),
    ],
)
def test_clock_changes_match_a_minute_by_minute_model(zone, day):
    zone = ZoneInfo(zone)
    midnight = datetime.fromisoformat(day).replace(tzinfo=zone).astimezone(UTC)
    start, end = midnight - timedelta(hours=3), midnight + timedelta(hours=6)
    assert start.astimezone(zone).utcoffset() != end.astimezone(zone).utcoffset()
    for times, minutes, hours, follows_clock in [
        ("30 2,4", [30], [2, 4], False),
        ("0 0", [0], [0], False),
        ("0,15,45 23,0-3", [0, 15, 45], [23, 0, 1, 2, 3], False),
        ("59 0-23", [59], range(24), False),
        ("*/20 *", [0, 20, 40], range(24), True),
        ("15 *", [15], range(24), True),
        ("*/25 23,1,2", [0, 25, 50], [23, 1, 2], True),
        ("0 */2", [0], range(0, 24, 2), True),
    ]:
        cron = Cron(f"{times} * * *", zone)
        assert cron._follows_clock == follows_clock
        expected = list(watch_the_clock(minutes, hours, follows_clock, zone, start, end))
        *inside, beyond = (time.timestamp() for time in firings(cron, start, len(expected) + 1))
        assert inside == expected, cron
        assert beyond > end.timestamp(), cron
        # A worker can start at any moment, and not only at a firing.
        for now in range(int(start.timestamp()), int(end.timestamp()), 733):
            answer = cron.next_after(datetime.fromtimestamp(now, UTC)).timestamp()
            assert answer == min(time for time in [*expected, beyond] if time > now), (cron, now)


def test_a_fixed_time_runs_just_after_the_jump_and_once_when_the_clocks_go_back():
    cron = Cron("30 2 * * *", "Europe/Berlin")
    spring = cron.next_after(datetime(2026, 3, 29, tzinfo=UTC))
    autumn = firings(cron, datetime(2026, 10, 25, tzinfo=UTC), 2)
    assert [time.isoformat() for time in [spring, *autumn]] == [
        "2026-03-29T03:00:00+02:00",
        "2026-10-25T02:30:00+02:00",
        "2026-10-26T02:30:00+01:00",
    ]


def test_a_day_of_minutes_does_not_drift():
    times = firings(Cron("* * * * *"), NEW_YEAR + timedelta(seconds=59.999999), 1440)
    assert times[0] == NEW_YEAR + MINUTE
    assert {later - earlier for earlier, later in pairwise(times)} == {MINUTE}


@pytest.mark.parametrize(
    ("days", "matches"),
    [
        ("* * 0", lambda d: d.weekday() == 6),
        ("* * 7", lambda d: d.weekday() == 6),
        ("* * 7-7", lambda d: d.weekday() == 6),
        ("* * 0-7", lambda d: True),
        ("? * MON - FRI", lambda d: d.weekday() < 5),
        ("* * Friday-Mon", lambda d: d.weekday() in (4, 5, 6, 0)),
        ("* * 5-7", lambda d: d.weekday() >= 4),
        ("* * tues, thu", lambda d: d.weekday() in (1, 3)),
        ("* * fri#2", lambda d: d.weekday() == 4 and 8 <= d.day <= 14),
        ("* JAN-JAN *", lambda d: d.month == 1),
        ("1 nov-feb *", lambda d: d.day == 1 and d.month in (11, 12, 1, 2)),
        ("*/10 * *", lambda d: d.day in (1, 11, 21, 31)),
        ("15,L * *", lambda d: d.day == 15 or (d + timedelta(1)).day == 1),
        ("last * *", lambda d: (d + timedelta(1)).day == 1),
        ("-1 * *", lambda d: (d + timedelta(1)).day == 1),
        *[
            (f"* * {last}", lambda d: d.weekday() == 2 and (d + timedelta(7)).month != d.month)
            for last in ("3L", "WED#L", "wed#last", "3#-1")
        ],
        ("* * 7L", lambda d: d.weekday() == 6 and (d + timedelta(7)).month != d.month),
        ("*/5 * *", lambda d: d.day % 5 == 1),
        ("13 * 5", lambda d: d.day == 13 or d.weekday() == 4),
        ("1-31 * 5", lambda d: True),
        ("31 2 1", lambda d: d.month == 2 and d.weekday() == 0),
        ("*/2 * 1", lambda d: d.day % 2 == 1 and d.weekday() == 0),
        ("*/1 * 1", lambda d: d.weekday() == 0),
        ("1-7 * */7", lambda d: d.day <= 7 and d.weekday() == 6),
    ],
)
def test_days_match_the_calendar(days, matches):
    calendar = (date(2026, 1, 1) + timedelta(n) for n in range(3000))
    expected = [day for day in calendar if matches(day)][:25]
    times = firings(Cron(f"0 12 {days}"), NEW_YEAR, len(expected))
    assert [time.date() for time in times] == expected


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("0 9-9 * * *", ["2026-01-01 09:00", "2026-01-02 09:00"]),
        ("*/60 * * * *", ["2026-01-01 01:00", "2026-01-01 02:00"]),
        ("50/5 03 * * *", ["2026-01-01 03:50", "2026-01-01 03:55", "2026-01-02 03:50"]),
        ("0 23-1 * * *", ["2026-01-01 01:00", "2026-01-01 23:00", "2026-01-02 00:00"]),
        ("0 0 29 2 *", ["2028-02-29 00:00", "2032-02-29 00:00"]),
        ("0 0 29 2 */7", ["2032-02-29 00:00", "2060-02-29 00:00"]),
        ("@hourly", ["2026-01-01 01:00"]),
        (" @Daily ", ["2026-01-02 00:00"]),
        ("@weekly", ["2026-01-04 00:00"]),
        ("@monthly", ["2026-02-01 00:00"]),
        ("@yearly", ["2027-01-01 00:00"]),
    ],
)
def test_times(expr, expected):
    times = firings(Cron(expr), NEW_YEAR, len(expected))
    assert [f"{time:%Y-%m-%d %H:%M}" for time in times] == expected


@pytest.mark.parametrize(
    ("expr", "tz", "message"),
    [
        ("0 3 *", "UTC", "five fields and has 3"),
        ("0 0 3 * * *", "UTC", "for seconds, use `every`"),
        ("0 0 7 -1 * *", "UTC", "five fields and has 6"),
        ("0 7 -1 * * *", "UTC", "five fields and has 6"),
        ("0 20 /6 * * *", "UTC", "five fields and has 6"),
        ("0 7 -3 * *", "UTC", "counts back from the month's end"),
        ("0 7 15W * *", "UTC", "counts working days"),
        ("0 7 1 * 5L", "UTC", "must stand alone"),
        ("0 7 * * * Asia/Tokyo", "UTC", "Move it: .*tz='Asia/Tokyo'"),
        ("CRON_TZ=Asia/Tokyo @daily", "UTC", "Move it: '@daily', tz='Asia/Tokyo'"),
        ("every hour at minute 40", "UTC", r"words are not read. Write '40 \* \* \* \*'"),
        ("every day at 12:15am", "UTC", r"Write '15 0 \* \* \*'"),
        ("every day at 4 PM", "UTC", r"Write '0 16 \* \* \*'"),
        ("every 5 minutes", "UTC", "use `every` for an interval"),
        ("Weekly", "UTC", "Write '@weekly'"),
        ("@every 5m", "UTC", "Use `every`"),
        ("*/90 * * * *", "UTC", "Give 1 to 60"),
        ("*/0 * * * *", "UTC", "Give 1 to 60"),
        ("R * * * *", "UTC", "no minute 'r'"),
        ("0 24 * * *", "UTC", "no hour '24'. Give 0 to 23"),
        ("0 0 0 * *", "UTC", "no day '0'"),
        ("0 0 * * 8", "UTC", "0 to 7, or SUN to SAT"),
        ("0 0 1 * fri#2", "UTC", "must stand alone"),
        ("0 0 * * mon,fri#2", "UTC", "must stand alone"),
        ("1,,2 * * * *", "UTC", "minute '' cannot be read"),
        ("0 0 31 2 *", "UTC", "never fires"),
        ("*/30 2 25-31 3 */7", "Europe/Berlin", "never fires in Europe/Berlin"),
        ("@reboot", "UTC", "Choose from: @hourly"),
        (5, "UTC", "is not text"),
        ("@daily", "Europe/Berlim", "Did you mean 'Europe/Berlin'"),
        ("@daily", "New York", "Did you mean 'America/New_York'"),
        ("@daily", "GMT+2", "Give a name"),
        ("@daily", "localtime", "not a time zone"),
        ("@daily", "Europe", "not a time zone"),
        ("@daily", timezone(timedelta(hours=2)), "no zone name"),
        ("@daily", None, "no zone name"),
    ],
)
def test_what_cannot_work_fails_at_construction(expr, tz, message):
    with pytest.raises(ConfigError, match=message):
        Cron(expr, tz)


def test_a_naive_time_is_refused():
    with pytest.raises(ConfigError, match="naive"):
        Cron("@daily").next_after(NEW_YEAR.replace(tzinfo=None))


def test_spellings_of_one_schedule_are_equal():
    cron = Cron("  0\t9 *\xa0* MON\N{EN DASH}FRI ", " america/new york")
    assert repr(cron) == "Cron('0 9 * * mon-fri', tz='America/New_York')"
    same = {cron, Cron(cron.expr, ZoneInfo(cron.tz)), pickle.loads(pickle.dumps(cron))}
    assert same == {cron}
    assert cron != Cron(cron.expr, UTC) == Cron(cron.expr, "utc")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("0 9 - 17 * * *", "0 9-17 * * *"),
        ("0 9- 17 1 ,15 * *", "0 9-17 1,15 * *"),
        ("0 9 * * 1 -5", "0 9 * * 1-5"),
        ("0 9 * * MON -FRI", "0 9 * * mon-fri"),
        ("* /5 * * * *", "*/5 * * * *"),
        ("0 /5 * * * *", "0/5 * * * *"),
    ],
)
def test_a_stray_space_in_a_field_does_no_harm(typed, meant):
    assert Cron(typed).expr == meant


def test_importing_does_not_load_croniter():
    code = "import sys, liteq._schedules.cron; sys.exit('croniter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


PIECES = ["*", "0", "7", "31", "-", "/", ",", "l", "#", "?", "sun", "feb", "²", "9" * 5000]
odd_fields = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
sound_fields = st.sampled_from(["*", "*/7", "2", "7-1", "3/2", "1,5"])


@repeatable
@given(
    st.lists(sound_fields, min_size=5, max_size=5),
    st.dictionaries(st.integers(0, 4), odd_fields | st.text(), max_size=1),
    st.sampled_from(["UTC", "Europe/Berlin", "Pacific/Apia"]),
    st.datetimes(timezones=st.just(UTC)),
)
def test_any_expression_fires_strictly_later_or_is_refused(fields, changes, tz, now):
    expr = " ".join(changes.get(index, field) for index, field in enumerate(fields))
    try:
        firing = Cron(expr, tz).next_after(now)
    except ConfigError:
        assert changes or not 2 <= now.year <= 9900
    else:
        assert firing > now
        assert str(firing.tzinfo) == tz


@settings(repeatable, max_examples=25)
@given(st.text())
def test_any_other_zone_is_refused(text):
    with pytest.raises(ConfigError, match="not a time zone"):
        Cron("@daily", f"../{text}")
