"""What holds for any value or row: generated ones, then those that chance would not find."""

import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from liteq._codec import Signature, preview_call
from liteq._errors import ArgumentError, UnreadableJob
from liteq._util.text import printable

MAX = 1 << 24
quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)


@dataclass
class Box:
    item: Any


def task(value: Box | Any): ...


signature = Signature("task", task)

TAGS = ["~int", "~str", "~dict", "~set", "~tuple", "~datetime", "~timedelta", "~enum", "~object"]
text = st.sampled_from(TAGS) | st.text('a~é"\\\0\ud800\udc00😀', max_size=4)
zones = st.sampled_from([None, UTC, timezone(timedelta(hours=-3)), ZoneInfo("Europe/Berlin")])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | text
keys = st.one_of(
    scalars,
    st.binary(max_size=4),
    st.datetimes(timezones=zones),
    st.times(timezones=zones),
    st.dates(),
    st.timedeltas(),
    st.uuids(),
    st.decimals(allow_nan=False),
)
values = st.recursive(
    keys | st.sets(keys, max_size=3) | st.frozensets(keys, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(text | keys, inner, max_size=3),
        st.builds(Box, inner),
    ),
    max_leaves=6,
)


def spelling(value):
    """Tells apart what == does not: 1 and True, 0.0 and -0.0, folds, zones and key order."""
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, value))
    if isinstance(value, dict):
        return dict, [spelling(pair) for pair in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [spelling(item) for item in value]
    return (Box, spelling(value.item)) if isinstance(value, Box) else repr(value)


@quick
@given(values)
def test_values_arrive_as_sent_and_keep_their_fingerprint(value):
    payload = signature.encode_call((value,), {}, MAX)
    assert b"\0" not in payload.encode()
    assert not preview_call(payload).startswith("unreadable")
    [got], _ = signature.decode_call(payload)
    assert spelling(got) == spelling(value)
    assert signature.fingerprint((), {"value": got}) == signature.fingerprint((value,), {})


@quick
@given(scalars | st.lists(scalars, max_size=2) | st.dictionaries(text, scalars, max_size=2))
def test_the_fast_path_writes_what_the_slow_path_does(value):
    fresh = Signature("task")
    assert fresh.encode_call((value,), {}, MAX) == fresh.encode_call((value,), {}, MAX)


bodies = st.recursive(
    st.sampled_from([None, 0, 1, 1.5, "", "Box", "2030-01-01", {"item": 1}]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@quick
@given(st.sampled_from(TAGS), bodies)
def test_a_row_is_either_read_into_a_storable_value_or_raises_our_error(tag, body):
    payload = json.dumps([[{tag: body}], {}])
    assert printable(shown := preview_call(payload)) == shown
    try:
        args, kwargs = signature.decode_call(payload)
    except (UnreadableJob, ArgumentError):
        return
    assert signature.decode_call(signature.encode_call(tuple(args), kwargs, MAX)) == (args, kwargs)


BAD_NODES = [
    '{"~new":1}',
    '{"~int":1}',
    '{"~set":[[]]}',
    '{"~dict":["ab"]}',
    '{"~bytes":"!"}',
    '{"~decimal":"x"}',
    '{"~timedelta":[99999999999,0,0]}',
    '{"~datetime":["2030-01-01",0,"../x"]}',
    '{"~object":["Box",[]]}',
    "[" * 200 + '"~"' + "]" * 200,
    "[" * 100_000 + "]" * 100_000,
]
DAMAGED = [None, 5, "", "{}", "[[]]", "[{},[]]", "[[],{},1]", b'[["\xff"],{}]', '[["\ud800"],{}]']
DAMAGED += [f"[[{node}],{{}}]" for node in BAD_NODES]


@pytest.mark.parametrize("payload", DAMAGED, ids=lambda payload: ascii(payload)[:40])
def test_damaged_payloads_are_unreadable_but_can_be_previewed(payload):
    with pytest.raises(UnreadableJob, match="Task 'task'"):
        signature.decode_call(payload)
    assert preview_call(payload).startswith("unreadable: ")


def test_equal_calls_share_a_fingerprint():
    mark = Signature("task", lambda a, b=2, c=sys, **more: None).fingerprint
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    assert mark((1,), {}) == mark((1, 2), {}) == mark((), {"b": 2, "a": 1})
    assert mark(({1: 2, "a": {0, 8}},), {}) == mark(({"a": {8, 0}, 1: 2},), {})
    assert mark((noon, Decimal("1.0")), {}) == mark(
        (noon.astimezone(ZoneInfo("Europe/Berlin")), Decimal(1)), {}
    )
    calls = [((1,), {}), ((True,), {}), (("1",), {}), ((1, 3), {}), ((3, 1), {}), ((1,), {"d": 3})]
    assert len({mark(*call) for call in calls}) == len(calls)


def test_another_process_gets_the_same_fingerprint_and_loads_no_pydantic():
    code = (
        "import sys; from liteq._codec import Signature\n"
        "print(Signature('t').fingerprint((set('abcdefgh'),), {}), 'pydantic' in sys.modules)"
    )
    env = os.environ | {"PYTHONHASHSEED": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert output.split() == [Signature("t").fingerprint((set("abcdefgh"),), {}), "False"]


def test_a_cycle_is_named():
    loop = {"a": []}
    loop["a"] += [loop, loop]
    with pytest.raises(ArgumentError, match=r"result\['a'\]\[0\] is a circular reference"):
        signature.encode_result(loop, MAX)


def test_a_value_that_repeats_its_parts_is_refused_without_being_expanded():
    with pytest.raises(ArgumentError, match="1,000 bytes"):
        signature.encode_result(functools.reduce(lambda v, _: [v, v], range(80), 0), 1000)
