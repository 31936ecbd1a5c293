"""Tasks that are methods. A job has no instance or class to be called on, unless it is sent one."""

import inspect
import sys
from contextlib import suppress
from functools import reduce
from typing import Any

from liteq._codec.hints import bare_signature
from liteq._errors import ArgumentError


class Method:
    """A function from a class's body that still needs its `self` or `cls`."""

    def __init__(self, task: str, owner: str, signature: inspect.Signature) -> None:
        self._task = task
        self._owner = owner
        self._signature = signature
        self.receiver = next(iter(signature.parameters))

    def fits(self, args: Any, kwargs: dict[str, Any]) -> bool:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError:
            return False
        return True

    def has_instance(self, args: Any, kwargs: dict[str, Any]) -> bool:
        """False if something else stands in for `self`. Raises if the call left `self` out."""
        if not args and self.receiver not in kwargs:
            raise self.refusal()
        first = args[0] if args else kwargs[self.receiver]
        if any(cls.__qualname__ == self._owner for cls in type(first).__mro__):
            return True
        if first is None or not self.fits((None, *args), kwargs):
            return False
        raise self.refusal()

    def refusal(self) -> ArgumentError:
        return ArgumentError(
            f"Task {self._task!r} is a method, and a job has nothing to pass as its "
            f"{self.receiver!r}. Make it a function or a @staticmethod that takes an id, or "
            "register a bound method after the class, as in app.task(instance.method) or "
            "app.task(Class.a_classmethod)."
        )


def method_of(task: str, fn: Any) -> Method | None:
    owner, _, name = getattr(fn, "__qualname__", "").rpartition(".")
    if not owner or owner.endswith("<locals>") or inspect.ismethod(fn):
        return None
    member = fn
    with suppress(AttributeError, KeyError):  # The class is local, or its body is still running.
        member = vars(reduce(getattr, owner.split("."), sys.modules[fn.__module__]))[name]
    if isinstance(fn, staticmethod) or isinstance(member, staticmethod):
        return None
    signature = bare_signature(fn)
    # A class may also serve as a mere namespace, so only the parameter's name can tell.
    is_method = next(iter(signature.parameters), None) in ("self", "cls")
    return Method(task, owner, signature) if is_method else None
