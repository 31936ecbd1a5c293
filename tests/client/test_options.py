"""Bad input is refused where it is given, with its cause and its remedy, and stores nothing."""

import functools
import math
import sys
from datetime import UTC, datetime, timedelta

import pytest

import liteq
from liteq._client.target import load_app
from liteq._worker.options import resolve


def work(value=None):
    pass


def generator():
    yield


@pytest.fixture
def app(tmp_path):
    yield liteq.App(tmp_path / "jobs.db", max_payload=1000)
    assert not (tmp_path / "jobs.db").exists()


def task(app, **options):
    return app.task(work, **options)


def using(app, **options):
    return task(app).using(**options)


def configure(app, **options):
    return app.configure(**options)


def exponential(app, **options):
    return liteq.exponential(**options)


DURATIONS = {
    task: "timeout keep backoff",
    using: "delay timeout expires",
    configure: "keep keep_dead",
    exponential: "first cap",
    liteq.Worker: "poll_interval heartbeat_interval stale_after drain_timeout",
}


@pytest.mark.parametrize(
    ("takes", "option"), [(f, option) for f, names in DURATIONS.items() for option in names.split()]
)
def test_bad_durations(app, takes, option):
    for value in (-1, math.nan, math.inf, 1e300, timedelta(seconds=-1), "5", True):
        with pytest.raises(liteq.ConfigError, match=f"{option}=.*Give") as caught:
            takes(liteq.App(), **{option: value})
        assert repr(value) in str(caught.value)


@pytest.mark.parametrize(
    ("takes", "options", "says"),
    [
        (task, {"retry": 1}, "no option 'retry'. Did you mean 'retries'"),
        (using, {"dealy": 1}, "Did you mean 'delay'"),
        (configure, {"durabilty": "full"}, "Did you mean 'durability'"),
        (liteq.Worker, {"pol_interval": 1}, "Did you mean 'poll_interval'"),
        (using, {"run_at": datetime.fromisoformat("2030-01-01")}, "naive.*time zone"),
        (using, {"run_at": "tomorrow"}, "aware datetime"),
        (using, {"run_at": datetime.max.replace(tzinfo=UTC)}, "years 2 to 9998"),
        (using, {"run_at": datetime.now(UTC), "delay": 1}, "one of them"),
        (using, {"priority": 2**31}, "priority=2147483648.*whole number"),
        (using, {"priority": 1.5}, "whole number"),
        (using, {"queue": "a,b"}, "commas"),
        (using, {"queue": "a\0"}, "printable"),
        (using, {"metadata": "x"}, "Give a dict"),
        (task, {"retries": -1}, "from 0"),
        (task, {"timeout": 0}, "more than 0"),
        (task, {"name": ""}, "1 to 200"),
        (task, {"aliases": 5}, "list of names"),
        (task, {"executor": "fork"}, "'thread', 'process'"),
        (task, {"backoff": liteq.exponential}, "must be called"),
        (exponential, {"factor": 0.5}, "1 or more"),
        (exponential, {"jitter": math.nan}, "from 0 to 1"),
        (configure, {"durability": "off"}, "'normal', 'full'"),
        (configure, {"dsn": 5}, "str or a path"),
        (configure, {"max_payload": 2**30}, "too large"),
        (configure, {"migrate": "no"}, "True or False"),
        (liteq.Worker, {"concurrency": 0}, "from 1"),
        (liteq.Worker, {"queues": []}, "Leave it out"),
        (liteq.Worker, {"loop": "curio"}, "'trio'"),
        (liteq.Worker, {"stale_after": 5, "heartbeat_interval": 5}, "several times"),
    ],
)
def test_bad_options(app, takes, options, says):
    with pytest.raises(liteq.ConfigError, match=says):
        takes(app, **options)


@pytest.mark.parametrize(
    ("misuse", "says"),
    [
        (lambda app: app.task("mail"), "by keyword"),
        (lambda app: app.task(lambda: 1), "name="),
        (lambda app: app.task(functools.partial(work, 1)), "name="),
        (lambda app: app.task(generator), "generator"),
        (lambda app: app.job("7"), "as an int"),
        (lambda app: app.job(2**63), "as an int"),
        (lambda app: app.ref(work), "not a name"),
        (lambda app: app.enqueue_many([task(app)]), r"task\.prepare"),
        (lambda app: app.enqueue_many(task(app).prepare()), "list"),
        (lambda app: app.enqueue_many([task(liteq.App()).prepare()]), "same App"),
        (lambda app: app.job(1).result(-1), "timeout=-1"),
        (lambda app: liteq.Worker("myapp:jobs"), "liteq.App"),
        (lambda app: liteq.current_job(), "outside a job"),
        (lambda app: liteq.App("redis://localhost").counts(), "no redis:// store"),
    ],
)
def test_misuse(app, misuse, says):
    with pytest.raises(liteq.ConfigError, match=says):
        misuse(app)


@pytest.mark.parametrize(
    ("args", "kwargs", "says"),
    [
        ((1, 2), {}, "work"),
        ((), {"valeu": 1}, "valeu"),
        ((object(),), {}, "value"),
        (("x" * 1000,), {}, "max_payload"),
        ((functools.reduce(lambda inner, _: [inner], range(101), []),), {}, "100"),
    ],
)
def test_bad_arguments(app, args, kwargs, says):
    with pytest.raises(liteq.ArgumentError, match=says):
        task(app).enqueue(*args, **kwargs)


def test_two_tasks_cannot_share_a_name_or_an_alias(app):
    task(app, name="taken", aliases=["former"])
    for clash in ({"name": "taken"}, {"name": "former"}, {"name": "new", "aliases": ["taken"]}):
        with pytest.raises(
            liteq.ConfigError, match=r"Two tasks.*options\.py:\d+ and .*another name"
        ):
            app.task(lambda: None, **clash)
    assert repr(app) == "<App with 1 tasks>"


def test_worker_options_come_from_arguments_then_variables_then_defaults():
    environ = {"LITEQ_CONCURRENCY": "3", "LITEQ_QUEUES": "a, b", "LITEQ_DRAIN_TIMEOUT": "2m"}
    settings = resolve({"concurrency": 7}, environ)
    assert (settings.concurrency, settings.queues, settings.drain_timeout) == (7, {"a", "b"}, 120)
    assert (settings.poll_interval, settings.heartbeat_interval) == (5, 10)
    assert settings.stale_after == 60
    with pytest.raises(liteq.ConfigError, match="LITEQ_CONCURRENCY='many'"):
        resolve({}, {"LITEQ_CONCURRENCY": "many"})


@pytest.mark.parametrize(
    ("text", "queues"),
    [
        *[(text, {"a", "b"}) for text in ('"a,b"', "'a', 'b'", '["a", "b"]', "[a,b]", "a,b,\r")],
        *[(text, None) for text in ("*", "'*'", "urgent,*")],
        ("mail[eu]", {"mail[eu]"}),
    ],
)
def test_a_list_of_queues_as_people_type_it(text, queues, caplog):
    assert resolve({}, {"LITEQ_QUEUES": text}).queues == queues
    assert resolve({"queues": text}, {}).queues == queues
    assert not caplog.records


@pytest.mark.parametrize("text", ["mail*", "high low", "high;low", "all"])
def test_a_queue_that_looks_like_several_is_served_with_a_warning(text, caplog):
    assert resolve({"queues": text}, {}).queues == {text}
    assert f"exact name is {text!r}" in caplog.text


def test_variables_may_be_quoted_but_must_be_expanded():
    values = {"CONCURRENCY": 3, "STALE_AFTER": "2M", "ISOLATED_WORKERS": "1, 3", "QUEUES": ""}
    settings = resolve({}, {f"LITEQ_{name}": f'"{value}"' for name, value in values.items()})
    assert (settings.concurrency, settings.stale_after) == (3, 120)
    assert (settings.isolated, settings.queues) == ({1, 3}, None)
    for name in values:
        with pytest.raises(liteq.ConfigError, match=f"LITEQ_{name} holds .* not expanded"):
            resolve({}, {f"LITEQ_{name}": "${VALUE}"})
    with pytest.raises(liteq.ConfigError, match="not expanded"):
        resolve({"queues": "mail,$OTHERS"}, {})


@pytest.fixture
def shop(tmp_path, monkeypatch):
    source = "import liteq\njobs = liteq.App()\ndef create(): return jobs\nport = 80\n"
    (tmp_path / "shop.py").write_text(source)
    (tmp_path / "broken_shop.py").write_text("import a_missing_dependency")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("shop", None)


@pytest.mark.usefixtures("shop")
@pytest.mark.parametrize(
    ("target", "says"),
    [
        ("shop", "Did you mean 'shop:jobs'"),
        ("shop:job", "Did you mean 'shop:jobs'"),
        ("shop:job", "names nothing. Did"),
        ("shop.jobs", "Write it as shop:jobs"),
        ("shop.tasks", "no module 'shop.tasks' in"),
        ("shop:port", "int, not a liteq.App"),
        ("shop:create", r"shop:create\(\)"),
        ("src/shop.py", "Write it as src.shop:jobs"),
        ("shpo:jobs", "no module 'shpo' in"),
        ("", "not module:attribute"),
    ],
)
def test_a_wrong_target(target, says):
    with pytest.raises(liteq.ConfigError, match=says):
        load_app(target)


@pytest.mark.usefixtures("shop")
def test_a_target_may_be_a_factory_and_keeps_its_own_import_errors(app):
    assert load_app("shop:create()") is load_app("shop:jobs")
    with pytest.raises(ModuleNotFoundError, match="a_missing_dependency"):
        load_app("broken_shop:jobs")
    app.configure(include=["shop", "shop_tasks"])
    with pytest.raises(liteq.ConfigError, match="'shop_tasks', which cannot be found"):
        liteq.Worker(app).start()


def test_every_public_error_is_a_liteq_error():
    public = [getattr(liteq, name) for name in liteq.__all__]
    errors = [c for c in public if isinstance(c, type) and issubclass(c, BaseException)]
    assert liteq.JobFailed in errors
    assert all(issubclass(error, liteq.LiteqError) for error in errors)


def test_a_job_option_given_to_enqueue_points_to_using():
    task = liteq.App().task(name="t")(lambda to: None)
    with pytest.raises(liteq.ConfigError) as refusal:
        task.using(zzz=1)
    options = str(refusal.value).partition("Choose from: ")[2].rstrip(".").split(", ")
    assert "delay" in options
    for option in options:
        with pytest.raises(liteq.ArgumentError, match=rf"using\({option}=…\)"):
            task.prepare("ann", **{option: 5})
    with pytest.raises(liteq.ArgumentError, match=r"Choose from: to\.$"):
        task.prepare("ann", subject=5)
