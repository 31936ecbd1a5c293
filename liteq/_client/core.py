"""What an App's tasks, jobs and workers share: its options, its registry and its store."""

import importlib
import weakref
from contextlib import AbstractContextManager, nullcontext

from liteq._client.config import Config
from liteq._client.definition import Definition, is_redefinition
from liteq._client.hooks import Hooks
from liteq._codec import Signature
from liteq._errors import ConfigError
from liteq._schedules.schedule import Schedule
from liteq._store import open_database
from liteq._store.store import Store

# How a child process finds the application among the modules that it has imported.
cores: "weakref.WeakSet[Core]" = weakref.WeakSet()


class Core:
    """Owns what an App has declared, and opens its store."""

    def __init__(self) -> None:
        self.config = Config()
        self.hooks = Hooks()
        self.definitions: dict[str, Definition] = {}  # By name and by alias.
        self.renamed: dict[str, str] = {}  # The present name for each alias.
        self.schedules: dict[str, Schedule] = {}
        self.in_use = False
        self.target: str | None = None  # The module:attribute by which a command found the store.
        self.owns_threads = True  # Jobs and hooks run on threads of liteq's, not of their caller.
        self._stores: dict[None, Store] = {}  # setdefault needs no lock that a fork could hold.
        cores.add(self)

    @property
    def store(self) -> Store:
        return self.open_store()

    def open_store(self) -> Store:
        if (store := self._stores.get(None)) is None:
            made = Store(open_database(self.config.store_settings()), self.renamed)
            store = self._stores.setdefault(None, made)
        self.in_use = True
        return store

    def transaction_around_step(self, task: str, step: str) -> object:
        """A connection whose open transaction a plain step becomes part of, as under Django."""
        return None

    def around_key_function(self) -> AbstractContextManager[None]:
        """What a worker puts around its call of a limit's key function."""
        return nullcontext()

    def prefer_dsn(self) -> None:
        """Open the configured DSN, even where Django's settings name a database."""

    def reconfigure(self, config: Config) -> None:
        if config == self.config:
            return
        if self.in_use:
            raise ConfigError(
                "This App has already used its store, so it is too late to configure it. "
                "Call configure() before the first enqueue, or call close() first."
            )
        self.config, self._stores = config, {}

    def close(self) -> None:
        for store in list(self._stores.values()):
            store.close()
        self.in_use = False

    def register(self, definition: Definition) -> None:
        known_as = (definition.name, *definition.aliases)
        for name in known_as:
            other = self.definitions.get(name)
            if other and not is_redefinition(other, definition):
                raise ConfigError(
                    f"Two tasks are named {name!r}: {_origin(other)} and {_origin(definition)}. "
                    "Give one of them another name=."
                )
        self.definitions.update(dict.fromkeys(known_as, definition))
        self.renamed.update(dict.fromkeys(definition.aliases, definition.name))
        self.renamed.pop(definition.name, None)

    def definition(self, name: str) -> Definition:
        """The registered task of this name, or else one that is known by name alone."""
        return self.definitions.get(name) or Definition(name, Signature(name))

    def import_includes(self) -> None:
        for module in self.config.include:
            try:
                importlib.import_module(module)
            except ModuleNotFoundError as error:
                if not f"{module}.".startswith(f"{error.name}."):
                    raise
                raise ConfigError(
                    f"include= names {module!r}, which cannot be found. Check the spelling, and "
                    "the folder that the worker starts in."
                ) from error


def _origin(definition: Definition) -> str:
    code = getattr(definition.fn, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(definition.fn)
