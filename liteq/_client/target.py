"""Finding an App from "module:attribute"."""

import importlib
import inspect
import os
import sys
from functools import reduce

from liteq._client.app import App
from liteq._errors import ConfigError, did_you_mean

# Set while a job's child process imports the application, which must not start a worker there.
IMPORTING = "_LITEQ_CHILD_IS_IMPORTING"


def load_app(target: str) -> App:
    """Import the App, from the current folder too. "module:factory()" calls a function for it."""
    name, _, attribute = target.strip().partition(":")
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        guess = name.removesuffix(".py").strip("./").replace("/", ".") or "myapp"
        raise ConfigError(
            f"{target!r} is not module:attribute. Write it as {guess}:{attribute or 'jobs'}."
        )
    if not {"", os.getcwd()}.intersection(sys.path):
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The module is there, and one of its own imports failed.
        parent, _, last = name.rpartition(".")
        if not attribute and parent in sys.modules and hasattr(sys.modules[parent], last):
            raise ConfigError(
                f"{target!r} is not module:attribute. Write it as {parent}:{last}."
            ) from None
        raise ConfigError(
            f"There is no module {name!r} in {os.getcwd()} or on sys.path. Check the spelling, or "
            "start from the folder that holds it."
        ) from error
    apps = [f"{name}:{key}" for key, value in vars(module).items() if isinstance(value, App)]
    advice = did_you_mean(target, apps) if apps else f"{name} has no liteq.App at its top level."
    try:
        found = reduce(getattr, attribute.removesuffix("()").split("."), module)
    except AttributeError:
        form = "" if attribute else ": write module:attribute"
        raise ConfigError(f"{target!r} names nothing{form}. {advice}") from None
    app = found() if attribute.endswith("()") and callable(found) else found
    if not isinstance(app, App):
        if inspect.isfunction(app):
            advice = f"If it returns one, write '{target}()'."
        raise ConfigError(f"{target!r} is a {type(app).__name__}, not a liteq.App. {advice}")
    return app
