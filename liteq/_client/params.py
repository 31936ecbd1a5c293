"""A stored call's arguments, by the names of their parameters."""

from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

from liteq._codec.hints import bare_signature


def params_of(
    fn: Callable[..., Any] | None, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """With defaults filled in. It also serves a call that no longer fits the function."""
    parameters = bare_signature(fn).parameters
    rest, params, rest_name = list(args), {}, "args"
    for name, parameter in parameters.items():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            rest_name = name
            break
        if rest and parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD):
            params[name] = rest.pop(0)
    if rest:
        params[rest_name] = tuple(rest)
    params |= kwargs
    for name, parameter in parameters.items():
        if parameter.default is not Parameter.empty:
            params.setdefault(name, parameter.default)
    return params
