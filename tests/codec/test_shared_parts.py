"""A value that repeats its parts is small in memory, and may be vast as JSON."""

from pathlib import Path
from typing import Any

import pytest

from liteq._codec import Signature
from liteq._errors import ArgumentError
from tests.codec.test_codec import MAX, Box, send, taking

DOUBLINGS = [
    lambda half: [half, half],
    lambda half: (half, half),
    lambda half: {"a": half, "b": half},
    lambda half: {1: half, 2: half},
    lambda half: Box([half, half]),
]


def doubled(double, leaf, times):
    for _ in range(times):
        leaf = double(leaf)
    return leaf


@pytest.mark.parametrize("double", DOUBLINGS)
@pytest.mark.parametrize("leaf", [1, [], Path("a")])
def test_shared_halves_are_refused_without_a_walk_to_the_limit(double, leaf):
    value, limit = doubled(double, leaf, 45), 10**12  # No walk would get that far.
    signature = taking(Any if type(value) is not Box else Box)
    signature.encode_call((None,), {}, MAX)  # From now on it tries plain JSON first.
    with pytest.raises(ArgumentError, match="max_payload"):
        signature.encode_call((value,), {}, limit)
    with pytest.raises(ArgumentError, match="max_payload"):
        signature.encode_result(value, limit)


@pytest.mark.parametrize(
    "part", ["é" * 10**6, {"k" * 10**6: 1}, 1 << 10**7], ids=["text", "key", "number"]
)
def test_one_long_part_many_times_is_refused(part):
    signature = taking()
    signature.encode_call((None,), {}, MAX)
    with pytest.raises(ArgumentError, match="max_payload"):
        signature.encode_call(([part] * 10**6,), {}, MAX)


def test_arguments_count_together():
    with pytest.raises(ArgumentError, match=r"args\[0\] .*max_payload"):
        Signature("task").encode_call((b"x" * 10**6,) * 10**5, {}, MAX)


@pytest.mark.parametrize("double", DOUBLINGS)
def test_shared_halves_that_fit_arrive_whole_up_to_the_last_byte(double):
    value = doubled(double, 1, 11)
    signature = taking(Any if type(value) is not Box else Box)
    size = len(signature.encode_call((value,), {}, MAX))
    assert signature.decode_call(signature.encode_call((value,), {}, size)) == ([value], {})


def test_a_part_that_fits_where_it_is_first_met_can_be_too_deep_later():
    part = doubled(lambda inner: [inner], "long" * 1000, 60)
    signature = taking()
    assert send([part, part], producer=signature) == [part, part]
    with pytest.raises(ArgumentError, match="100 levels"):
        send([part, doubled(lambda inner: [inner], part, 60)], producer=signature)
