"""Annotations that use names which their module imports only under `if TYPE_CHECKING:`."""

import ast
import functools
import inspect
import sys
import types
import typing
from typing import Any


class Hidden:
    """Stands for an annotation that could not be evaluated, and can import what it needs."""

    def __init__(self, annotation: Any, scope: dict[str, Any]) -> None:
        self._annotation = annotation
        self._scope = scope
        self.problem = ""  # Why some or all of `revealed` is Any.

    def inside_brackets(self) -> Any:
        """What stands for `Doc`, if this is `list[Doc]`."""
        if isinstance(self._annotation, str):
            inner: Any = self._annotation.partition("[")[2].rpartition("]")[0]
        else:
            inner = next(iter(typing.get_args(self._annotation)), "")
        return Hidden(inner, self._scope) if inner else Any

    @functools.cached_property
    def revealed(self) -> Any:
        """Runs the imports of just the names that it needs, so ask for it as late as possible."""
        module = sys.modules.get(self._scope.get("__name__", ""))
        scope = getattr(module, "__dict__", {}) | self._scope
        while True:
            try:
                return evaluate(self._annotation, scope)
            except Exception as error:  # An annotation is any expression.
                name = error.name if isinstance(error, NameError) else None
                if name is None or name in scope:
                    self.problem = self.problem or f"{self._annotation!r:.80}: {error}"
                    return Any
            try:
                scope[name] = _import(name, module)
            except Exception as error:
                scope[name], self.problem = Any, f"{name}: {error}"


def evaluate(annotation: Any, scope: dict[str, Any]) -> Any:
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    # With separate locals, typing does not reuse another module's reading of list["Name"].
    return typing.get_type_hints(holder, scope, {})["it"]


def _import(name: str, module: types.ModuleType | None) -> Any:
    if module is None or not (statements := _guarded_imports(module).get(name)):
        raise NameError("its module neither defines nor imports it")
    names = {"__name__": module.__name__, "__package__": module.__package__}
    failure = None
    for statement in statements:  # Several for `import a.b` and `import a.c`, or for a fallback.
        try:
            exec(statement, names)
        except ImportError as error:
            failure = error
    if failure and name not in names:
        raise failure
    return names[name]


@functools.lru_cache(maxsize=128)
def _guarded_imports(module: types.ModuleType) -> dict[str, list[str]]:
    """For each name that the module imports for type checkers, statements that import it alone."""
    found: dict[str, list[str]] = {}
    for guard in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(guard, ast.If) and ast.unparse(guard.test).endswith("TYPE_CHECKING"):
            for node in (node for statement in guard.body for node in ast.walk(statement)):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for alias in list(node.names):
                        node.names = [alias]
                        name = alias.asname or alias.name.partition(".")[0]
                        found.setdefault(name, []).append(ast.unparse(node))
    return found
