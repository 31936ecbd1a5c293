"""Everything public, a fact to a line. `python -m tests.support.surface` prints it."""

import dataclasses
import importlib
import inspect
import re
import typing
from pathlib import Path

import click
import msgspec
import pytest

import liteq
from liteq import _cli
from liteq._client import config
from liteq._client.options import DJANGO, FILE_OPTIONS, TASK, allowed
from liteq._schedules import file
from liteq._store.dsn import SHARED_OPTIONS
from liteq._store.sqlite import location
from liteq._worker import options
from liteq.contrib.prometheus import Collector
from liteq.contrib.web import dashboard

PACKAGE = Path(liteq.__file__).parent

# Users are given these, and never construct them.
HANDLES = ("Admin", "CurrentJob", "Job", "OutgoingJob", "Prepared", "Task")
SPECIAL = ("__call__", "__enter__", "__aenter__")

# Django finds these by their paths, and they cannot be imported on their own.
FOUND_BY_PATH = re.compile(r"liteq\.contrib\.django\.(apps|management|migrations|models|project)")

# The type of `options` has these keys, but they belong to Django's own decorator.
_DJANGOS_OWN = allowed(TASK).keys() - allowed(DJANGO).keys()
REFUSED = {f"parameter liteq.contrib.django.options({key}) option" for key in _DJANGOS_OWN}


def listing():
    parts = (*map(module_lines, modules()), commands(), settings(), defaults(), served())
    return sorted({line for part in parts for line in part} - REFUSED)


def modules():
    for path in sorted(PACKAGE.rglob("*.py")):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        name = name.removesuffix(".__init__")
        if "._" not in name and name != "liteq.contrib":
            yield name


def module_lines(name):
    yield f"module {name}"
    if FOUND_BY_PATH.match(name):
        return
    module = importlib.import_module(name)
    for member in module.__all__:
        value, path = getattr(module, member), f"{name}.{member}"
        if inspect.isclass(value):
            yield from class_lines(path, value)
        elif typing.get_origin(value) is typing.Literal:
            yield from (f"value {path} {choice!r}" for choice in typing.get_args(value))
        else:
            yield from function_lines(path, value)


def class_lines(path, cls):
    yield f"class {path}"
    if issubclass(cls, Exception):
        bases = cls.__mro__[1 : cls.__mro__.index(Exception)]
        yield from (f"error {path} is a {base.__name__}" for base in bases)
    is_handle = cls.__name__ in HANDLES
    is_record = not is_handle and (dataclasses.is_dataclass(cls) or issubclass(cls, msgspec.Struct))
    if is_record:
        for name, kind in cls.__annotations__.items():
            yield f"field {path}.{name}"
            if typing.get_origin(kind) is typing.Literal:
                yield from (f"value {path}.{name} {choice!r}" for choice in typing.get_args(kind))
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("liteq")]
    for name, member in {k: v for base in ours for k, v in vars(base).items()}.items():
        if name == "__init__" and not is_record:
            assigned = re.findall(r"self\.([a-z]\w*)(?::.*)? = ", inspect.getsource(member))
            yield from (f"attribute {path}.{attribute}" for attribute in assigned)
            if not is_handle:
                yield from function_lines(path, member)
        elif name.startswith("_") and name not in SPECIAL:
            continue
        elif inspect.isfunction(member):
            yield from function_lines(f"{path}.{name}", member)
        elif not is_record:
            yield f"attribute {path}.{name}"


def function_lines(path, function):
    """Positional parameters are numbered, so that one can be added but none can move."""
    yield f"{'async def' if inspect.iscoroutinefunction(function) else 'def'} {path}"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters, 1):
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            [keys] = typing.get_args(parameter.annotation)
            yield from (f"parameter {path}({key}) option" for key in keys.__annotations__)
            continue
        kind = parameter.kind.name.lower().replace("_", "-")
        place = f" {position}" if kind.startswith("positional") else ""
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"parameter {path}({parameter.name}) {kind}{place}{default}"


def commands():
    context = click.Context(_cli.main)
    yield from flags("liteq", _cli.main)
    for name in _cli.main.list_commands(context):
        yield from flags(f"liteq {name}", _cli.main.get_command(context, name))


def flags(path, command):
    yield f"command {path}"
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for parameter in command.params:
        facts = ["required"] if parameter.required else []
        if parameter.multiple or parameter.nargs == -1:
            facts.append("repeated")
        if parameter in arguments:
            yield " ".join([f"argument {path} {arguments.index(parameter) + 1}", *facts])
            continue
        if not parameter.is_flag:
            facts.append("with a value")
            # click's versions differ in what stands for no default.
            if isinstance(parameter.default, str | int | float):
                facts.append(f"= {parameter.default!r}")
        for flag in (*parameter.opts, *parameter.secondary_opts):
            yield " ".join([f"flag {path} {flag}", *facts])
            if flag == "--state":  # It was released as a flag to give once, which still works.
                yield " ".join([f"flag {path} {flag}", *(f for f in facts if f != "repeated")])
            for choice in getattr(parameter.type, "choices", ()):
                yield f"value {path} {flag} {choice!r}"


def variables():
    asked = set()

    class Watched(dict):
        def get(self, name, default=None):
            asked.add(name)
            return default

    options.resolve({}, Watched())  # It builds their names from those of the options.
    source = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    return asked | set(re.findall(r'"(LITEQ_[A-Z_]+)"', source))


def settings():
    yield from (f"variable {name}" for name in variables())
    yield from (f"schedule-file {key}" for key in (*file._KEYS, *FILE_OPTIONS))
    yield from (f"dsn postgresql {option}" for option in SHARED_OPTIONS)
    with pytest.raises(liteq.ConfigError) as refusal:
        location.parse("sqlite:///jobs.db?zzz=1")
    for option in re.findall(r"\w+", str(refusal.value).partition("Choose from:")[2]):
        yield f"dsn sqlite {option}"


def defaults():
    """Those that no signature shows."""
    for owner, values, keys in (
        ("App", config.Config(), config.AppOptions),
        ("Worker", options.resolve({}, {}), options.WorkerOptions),
    ):
        for key in keys.__annotations__:
            yield f"default liteq.{owner}({key}) = {getattr(values, key)!r}"


def served():
    app = liteq.App()
    for route in dashboard(app, password="unused")._router.routes:
        yield from (f"route {method} {route.path}" for method in route.methods - {"HEAD"})
    for metric in Collector(app).describe():
        yield f"metric {metric.name} {metric.type} ({', '.join(metric._labelnames)})"


if __name__ == "__main__":
    print(*listing(), sep="\n")
