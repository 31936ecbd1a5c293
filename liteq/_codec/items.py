"""A batched task takes a list and returns one, and each of its jobs stores one item of each."""

from collections.abc import Callable
from functools import cached_property
from inspect import Parameter, Signature
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from liteq._codec.hidden import Hidden
from liteq._codec.hints import signature_of


class ItemFunction:
    """Has the signature that the task would have if it took one item."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn

    def __call__(self, item: Any) -> Any:
        return self._fn([item])

    @cached_property
    def __signature__(self) -> Signature:
        whole = signature_of(self._fn)
        items = next(iter(whole.parameters.values())).annotation
        item = Parameter("item", Parameter.POSITIONAL_OR_KEYWORD, annotation=_item_of(items))
        return Signature([item], return_annotation=_item_of(whole.return_annotation))


def _item_of(annotation: Any) -> Any:
    if isinstance(annotation, Hidden):
        return annotation.inside_brackets()
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return _item_of(next(arg for arg in args if arg is not type(None)))
    return args[0] if args else Any
