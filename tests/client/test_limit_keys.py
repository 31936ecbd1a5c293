import enum
import uuid

import pytest

import liteq
from liteq import Limit
from liteq._client.key_function import checksum


def gates(key, fn, *calls):
    task = liteq.App().task(name="t", limit=Limit(running=1, key=key))(fn)
    return {task.prepare(*args, **kwargs)._job.gate for args, kwargs in calls}


def sync(account, region="eu", *, full=False): ...


@pytest.mark.parametrize(
    "key",
    [
        lambda account, region, full: region,
        lambda account, region="us", *, full=True: region,
        lambda first, second: second,
        lambda region: region,
        lambda region, account: region,
        lambda region, **_: region,
        lambda region, *_: region,
        lambda _, region, *rest, **more: region,
        lambda *args, **kwargs: args[1],
        lambda **kwargs: kwargs["region"],
        lambda *, region: region,
    ],
)
def test_a_key_is_the_same_however_the_call_is_spelt(key):
    spellings = [
        ((7,), {}),
        ((7, "eu"), {}),
        ((7,), {"region": "eu", "full": True}),
        ((), {"region": "eu", "account": 7}),
    ]
    assert gates(key, sync, *spellings) == {"t\teu"}
    assert gates(key, sync, ((7, "asia"), {})) == {"t\tasia"}


def test_a_key_can_read_variadic_arguments():
    def send(host, /, *paths, **headers): ...

    call = (("h", "p"), {"user": "u"})
    assert gates(lambda host: host, send, call) == {"t\th"}
    assert gates(lambda user: user, send, call) == {"t\tu"}
    assert gates(lambda host, *paths: paths[0], send, call) == {"t\tp"}


def test_different_keys_stay_apart_and_fit_an_index():
    colour = enum.Enum("Colour", "RED")
    keys = [None, "", 1, 1.5, b"x", ("a", "b"), ("a,b",), uuid.uuid4(), colour.RED]
    keys += ["\0", "\ud800", "x" * 9000, "x" * 9001]
    found = gates(lambda account: keys[account], sync, *(((n,), {}) for n in range(len(keys))))
    assert len(found) == len(keys)
    assert all(len(gate) < 130 and gate[2:].isprintable() for gate in found)


@pytest.mark.parametrize(
    ("key", "complaint"),
    [
        (lambda acount: acount, "acount.* some by name"),
        (lambda account: {}[account], r"raised KeyError: 7\. Check this job's arguments"),
        (lambda account: object(), "is a object, which may read differently"),
        (lambda account: {account}, "is a set"),
    ],
)
def test_a_key_that_cannot_be_used_is_refused(key, complaint):
    with pytest.raises(liteq.ArgumentError, match=complaint):
        gates(key, sync, ((7,), {}))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "needs running=N"),
        ({"rate": "fast"}, "rate='fast' is not a rate"),
        ({"rate": "0/min"}, "out of range"),
        ({"running": 0}, "running=0"),
        ({"running": 1, "key": "account"}, "key='account' is not a function"),
        ({"running": 1, "name": "a\tb"}, "is not a name"),
    ],
)
def test_a_bad_limit_is_refused(options, complaint):
    with pytest.raises(liteq.ConfigError, match=complaint):
        Limit(**options)


def test_a_key_function_differs_with_its_code_and_with_what_it_names():
    def of(source):
        exec(source, module := {"__name__": "shop"})
        return checksum(module["key"])

    source = """
SHARDS = 3
def shard(n): return n % SHARDS if n in {"a", "b"} else shard([m + 1 for m in n])
def make(prefix): return lambda n, sep=":": prefix + sep + shard(n)
key = make("x")
"""
    assert of(source) == of(f"# Moved down.\n{source}")
    for old, new in [("3", "4"), ("%", "//"), ('"b"', '"c"'), ('":"', '"/"'), ('"x"', '"y"')]:
        assert of(source) != of(source.replace(old, new)), old


def test_two_processes_with_the_same_key_function_declare_the_same_limits(project):
    project.write("""
        from liteq._worker.routing import limit_digests

        def key(ids):
            return "-".join(str(id) for id in ids if id not in {"a", "b", "c", "d"})

        jobs.task(lambda ids: None, name="t", limit=liteq.Limit(1, key=key))
        print(limit_digests(jobs._core))
    """)
    first, second = (project.run("myapp.py", env={"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second
