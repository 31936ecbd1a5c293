from contextlib import suppress
from datetime import UTC, date, datetime

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from liteq._client.options import FILE_OPTIONS
from liteq._errors import ConfigError
from liteq._schedules.cron import Cron
from liteq._schedules.file import Entry, read_schedule_file

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=40)
SAMPLE = """\
# The shop's schedules
report:
  task: shop.report
  cron: 0 3 * * MON-FRI
  tz: Europe/Berlin
  args: [daily, 7]
  kwargs: {city: Zürich}
  timeout: 1h30m
  catch_up: all

purge:
  task: shop.purge
  every: 90
"""
JOB = "a:\n  task: t\n  every: 5\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("schedules") / "jobs.yaml"


@pytest.fixture(scope="module")
def read(path):
    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_schedule_file(path, FILE_OPTIONS)

    return read


def test_entries_know_their_lines(read, path):
    report, purge = read(SAMPLE)
    keys = ["task", "cron", "tz", "args", "kwargs", "timeout", "catch_up"]
    assert report == Entry(
        name="report",
        where=f"{path}:2",
        lines={key: f"{path}:{line}" for line, key in enumerate(keys, 3)},
        task="shop.report",
        timing=Cron("0 3 * * mon-fri", "Europe/Berlin"),
        args=("daily", 7),
        kwargs={"city": "Zürich"},
        spelling={0: "daily", 1: "7", "city": "Zürich"},
        options={"timeout": 5400, "catch_up": "all"},
    )
    assert (purge.timing, purge.args, purge.kwargs, purge.options) == (90, (), {}, {})


@pytest.mark.parametrize(
    "variant",
    [
        *(SAMPLE.encode(e) for e in ("utf-8-sig", "utf-16")),
        f"\ufeff{SAMPLE}".encode("utf-16-be"),
        SAMPLE.replace("task:", "class:").replace("every:", "interval:"),
        SAMPLE.replace("cron:", "schedule:").replace("tz:", "timezone:"),
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.replace("\n", " \t\n"),
        SAMPLE.replace(" ", "\xa0"),
        SAMPLE.replace(": ", ":\t"),
        SAMPLE.replace(": ", " :  "),
        SAMPLE.replace("task", "TASK").replace("catch_up: all", "Catch-Up: ALL"),
        SAMPLE.replace("Europe/Berlin", "' europe/berlin '").replace("90", '"90"'),
        SAMPLE.replace("purge:", "\ufeffpurge:"),
        SAMPLE + "  cron:\n  timeout: null\n---\n",
    ],
    ids=lambda _: "variant",
)
def test_the_way_a_file_is_typed_or_saved_changes_nothing(read, variant):
    assert read(variant) == read(SAMPLE)


@pytest.mark.parametrize("text", ["", "\ufeff", "# Nothing yet\n", "---\n", "{}"])
def test_an_empty_file_has_no_schedules(read, text):
    assert read(text) == []


def test_a_description_is_for_the_reader(read):
    [entry] = read(f"{JOB}  description: Runs at 12:30, or no\n  timeout: 5M\n")
    assert entry.options == {"timeout": 300}


@pytest.mark.parametrize(
    "cron",
    ["0 3 * * * Asia/Tokyo", "TZ=Asia/Tokyo 0 3 * * *", "0 3 * * * asia/tokyo\n  tz: Asia/Tokyo"],
)
def test_the_zone_may_be_in_the_expression(read, cron):
    assert read(f"a:\n  task: t\n  cron: {cron}\n")[0].timing == Cron("0 3 * * *", "Asia/Tokyo")


def test_names_and_options_are_read_as_typed(read):
    no, octal = read(
        "no: {task: on, every: 010, queue: off, priority: -010, retries: '3', worker: 2,\n"
        "     expires: 2 days, jitter: 0, overlap: Allow, catch up: None, kwargs: {on: 1}}\n"
        "010: {task: '12:30', every: 250ms}\n"
    )
    assert (no.name, no.task, no.timing, no.kwargs) == ("no", "on", 10, {"on": 1})
    assert no.options == {
        "queue": "off",
        "priority": -10,
        "retries": 3,
        "worker": 2,
        "expires": 172_800,
        "jitter": 0,
        "overlap": "allow",
        "catch_up": "none",
    }
    assert (octal.name, octal.task, octal.timing) == ("010", "12:30", 0.25)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-7", -7),
        ("1.5", 1.5),
        ("True", True),
        ("~", None),
        ("'010'", "010"),
        ("!!str no", "no"),
        ("1.2.3", "1.2.3"),
        ("a\xa0b  c", "a\xa0b  c"),
        ('" a\t\xa0“b” "', " a\t\xa0“b” "),
        ("|\n      \tone\n      two", "\tone\ntwo\n"),
        ("2024-03-01", date(2024, 3, 1)),
        ("2024-03-01T08:00:00Z", datetime(2024, 3, 1, 8, tzinfo=UTC)),
        ("{1: [a, {b: null}]}", {1: ["a", {"b": None}]}),
    ],
)
def test_arguments_keep_their_value_and_type(read, text, expected):
    [entry] = read(f"{JOB}  args:\n    - {text}\n  kwargs:\n    x: {text}\n")
    assert repr((entry.args, entry.kwargs)) == repr(((expected,), {"x": expected}))


@pytest.mark.parametrize(
    "text",
    [
        *("12:30", "010", "089", "0x1F", "1_000", "1,5", "1e3", "+4930123", ".nan"),
        *("no", "ON", "None", "2024-02-31", "01/03/2024", "01.03.2024", "2024/3/1"),
    ],
)
def test_an_argument_with_two_readings_must_be_quoted(read, text):
    for key, item in (("args", "-"), ("kwargs", "x:")):
        with pytest.raises(ConfigError, match=r"jobs\.yaml:5: .*more than one way\. Quote it"):
            read(f"{JOB}  {key}:\n    {item} {text}\n")
    assert read(f"{JOB}  args: ['{text}']")[0].args == (text,)


def test_templates_and_merge_keys(read, path):
    first, second = read(
        ".zone: &zone Asia/Tokyo\n"
        ".mail: &mail {queue: mail, retries: 1}\n"
        "defaults: &defaults {task: t, retries: 2, timeout: 5}\n"
        "first: &first {<<: [*mail, *defaults], cron: '@daily', tz: *zone}\n"
        "second: {Retries: 9, <<: *first, timeout: null}\n"
    )
    assert first.options == {"queue": "mail", "retries": 1, "timeout": 5}
    assert second.options == {"queue": "mail", "retries": 9}
    assert first.timing == second.timing == Cron("@daily", "Asia/Tokyo")
    assert (second.where, second.lines["task"]) == (f"{path}:5", f"{path}:3")


def doubling(first, template, count):
    levels = (f".{n}: &n{n} {template.replace('@', f'*n{n - 1}')}\n" for n in range(1, count))
    return f".0: &n0 {first}\n{''.join(levels)}"


REFUSALS = [
    (JOB + JOB, 4, "'a' is given twice, first on line 1"),
    (JOB + "  Every: 6", 4, "'every' is given twice"),
    (JOB + "  kwargs: {x: 1, x: 2}", 4, "'x' is given twice"),
    (JOB + "  <<: {}\n  <<: {}", 5, "<<: [*first, *second]"),
    (JOB + "  <<: 5", 4, "`<<` takes a map"),
    (JOB + "  timout: 5", 4, "Did you mean 'timeout'?"),
    (JOB + "  class: u", 4, "'task' is given twice"),
    (JOB + "  enabled: false", 4, "start its name with a dot"),
    (JOB + "  command: Session.trim", 4, "Put the code in a task"),
    (JOB + "  args: {days: 7}", 4, "call this key `kwargs`"),
    (JOB + "  expires: 1M", 4, "minutes or months"),
    ("a:\n  task: t\n  every: 3M", 3, "minutes or months"),
    ("a:\n  task: t\n  schedule: every day at 5am", 3, "Write '0 5 * * *'"),
    ("a:\n  task: t\n  cron: 0 3 * * * Asia/Tokio", 3, "Did you mean 'Asia/Tokyo'?"),
    ("a:\n  task: t\n  cron: 0 3 * * * Asia/Tokyo\n  tz: UTC", 4, "Keep one"),
    ("a:\r  task: t\r  cron: @daily\r", 3, "'cron: @daily' is not valid YAML"),
    ("\ufeff```yaml\n" + JOB, 1, "Markdown fence"),
    (JOB.encode("utf-16-le"), 1, "save the file as UTF-8"),
    (JOB + "  cron: '@daily'", 3, "both `cron` and `every`"),
    (JOB + "  tz: UTC", 4, "Remove `tz`"),
    (JOB + "  timeout: 12:30", 4, "12h30m"),
    (JOB + "  timeout: 0", 4, "more than 0"),
    (JOB + "  worker: 0", 4, "whole number from 1"),
    (JOB + "  retries: yes", 4, "retries='yes'"),
    (JOB + "  overlap: no", 4, "'skip', 'allow'"),
    (JOB + "  queue: [a]", 4, "one value"),
    (JOB + "  queue: “mail”", 4, "curly quotes"),
    (JOB + "  args: x", 4, "must be a list"),
    (JOB + "  args: [a, b\n  queue: q\n", 4, "brackets"),
    (JOB + '  queue: "q\n  worker: 1\n', 4, "quotes"),
    (JOB + "  worker:1\n  queue: q\n", 4, "space after"),
    (JOB + '  args: ["C:\\Users"]', 4, "single quotes"),
    (JOB + '  args: ["\\UFFFFFFFF"]', 4, "single quotes"),
    (JOB + "  args: [!!python/name:os.getcwd '']", 4, "is not read"),
    (JOB + "  args: &loop [*loop]", 4, "alias of itself"),
    (JOB + "  args: *missing", 4, "undefined alias"),
    (JOB + "  args: " + "[\n" * 101 + "]" * 101, 4, "too large or deep"),
    (JOB + "  args:\n  " + "- " * 1000, 5, "too deep"),
    (JOB + "  kwargs: {days:7}", 4, "`key: value` with a space"),
    (JOB + "  kwargs: [x]", 4, "must map names to values"),
    (JOB + "\tqueue: q", 4, "spaces, not tabs"),
    (JOB + "  queue: \x1b", 4, "control character"),
    (JOB + "---\n" + JOB, 5, "second document"),
    (SAMPLE.encode("cp1252"), 7, "Save the file as UTF-8"),
    ("```yaml\n" + JOB, 1, "Markdown fence"),
    ("a:\n\ttask: t", 2, "spaces, not tabs"),
    ("a:\n  task: t", 1, "no `cron` or `every`"),
    ("a:\n  every: 5", 1, "no `task`"),
    ("a:\ntask: t", 1, "needs indented keys"),
    ("- task: t", 1, "no dash"),
    ("jobs:\n  a: {task: t, every: 5}", 2, "move it to the top level"),
    ("a:\n  task: t\n  cron: */5 * * * *", 3, "Put the expression in quotes"),
    ("a:\n  task: t\n  cron: @daily", 3, "Put the expression in quotes"),
    ("a:\n  task: t\n  cron: “*/5 * * * *”", 3, "curly quotes"),
    ("a:\n  task: t\n  cron: 0 3 *", 3, "five fields"),
    ("a:\n  task: t\n  cron: 0 0 31 2 *", 3, "never fires"),
    ("a:\n  task: t\n  cron: 0 3 * * *\n  tz: Berlin", 4, "Did you mean 'Europe/Berlin'?"),
    (doubling("x", "[@, @]", 60), 17, "fewer aliases"),
    (doubling("{}", "{<<: [@, @]}", 60), 16, "fewer aliases"),
    (doubling("x", "[@]", 200), 101, "less nesting"),
]


@pytest.mark.parametrize(("text", "line", "says"), REFUSALS, ids=[case[2] for case in REFUSALS])
def test_a_refusal_gives_file_line_and_remedy(read, path, text, line, says):
    with pytest.raises(ConfigError) as refusal:
        read(text)
    assert str(refusal.value).startswith(f"{path}:{line}: ")
    assert says in str(refusal.value)


@pytest.mark.parametrize("name", ["missing.yaml", ".", "nul\0"])
def test_a_path_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(ConfigError, match=f"{tmp_path.name}.*Check the path"):
        read_schedule_file(tmp_path / name, FILE_OPTIONS)


PIECES = [*":-[]{},#&*!|>?%'\"\\\t\n\xa0\u2028", "  ", "<<: ", "&x ", "*x", "---\n", "9" * 5000]
edits = st.tuples(st.integers(0, len(SAMPLE)), st.integers(0, 9), st.sampled_from(PIECES))


@repeatable
@given(st.lists(edits, min_size=1, max_size=3), st.binary())
def test_any_file_is_read_or_refused(read, path, edits, noise):
    text = SAMPLE
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    for content in (text, noise):
        with suppress(ConfigError):
            assert all(entry.where.startswith(f"{path}:") for entry in read(content))


@repeatable
@given(st.lists(st.text() | st.integers() | st.booleans() | st.none() | st.dates(), max_size=4))
def test_quoted_text_and_plain_values_arrive_as_written(read, values):
    items = (
        yaml.safe_dump([value], default_style='"' if isinstance(value, str) else None, width=9999)
        for value in values
    )
    [entry] = read(f"{JOB}  args:\n{''.join(f'  {item}' for item in items)}")
    assert repr(entry.args) == repr(tuple(values))
