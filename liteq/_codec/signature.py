"""The codec for one task."""

import contextlib
import hashlib
import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import Parameter
from typing import Any

import msgspec

from liteq._codec.convert import convert_plain, refuse_plain
from liteq._codec.hints import Hint
from liteq._codec.items import ItemFunction
from liteq._codec.methods import Method, method_of
from liteq._codec.pack import CanonicalPacker, Packer
from liteq._codec.parameters import Parameters, Slot
from liteq._codec.plain import room_after_json
from liteq._codec.refusal import Refusal, TooDeep, TooLarge, describe
from liteq._codec.unpack import DAMAGE, Unpacker, may_have_tags, parse_call, parse_value
from liteq._errors import ArgumentError, UnreadableJob

log = logging.getLogger("liteq")

_dump = msgspec.json.Encoder().encode

# A function with **kwargs can be called in endless shapes.
_MAX_SHAPES = 256


class Signature:
    """Stores and reads the calls and results of `fn`, or of a task that is known only by name."""

    def __init__(self, name: str, fn: Callable[..., Any] | None = None) -> None:
        self._name = name
        self._fn = fn
        # The shapes of call that are known to fit, and to meet no model or enum annotation.
        self._plain_shapes: set[object] = set()
        self._slots: dict[object, list[Slot]] = {}
        self._warned_of_placeholder = False

    @cached_property
    def _parameters(self) -> Parameters:
        # Not before first use: annotations may name classes that are defined after the task.
        return Parameters(self._name, self._fn)

    @cached_property
    def _method(self) -> Method | None:
        return method_of(self._name, self._fn)

    def encode_call(self, args: tuple[Any, ...], kwargs: dict[str, Any], max_bytes: int) -> str:
        if kwargs:
            shape: object = (len(args), *kwargs)
            values = (*args, *kwargs.values())
        else:
            shape, values = len(args), args
        if shape in self._plain_shapes:
            try:
                if room_after_json(values, max_bytes) >= 0:
                    data = _dump((args, kwargs))
                    if len(data) <= max_bytes:
                        return data.decode()
            # A lone surrogate, a keyword that subclasses str, or a caller near the recursion limit.
            except (UnicodeEncodeError, TypeError, RecursionError):
                pass

        self._check_receiver(args, kwargs)
        slots = self._fit(shape, len(args), kwargs)
        nodes, room = [], max_bytes
        sizes: dict[str, int] = {}
        for slot, value in zip(slots, values, strict=True):
            packer = Packer(slot.hint, max_bytes)
            try:
                nodes.append(packer.pack(value))
                if slot.hint.converts:
                    refuse_plain(value, slot.hint)
            except (Refusal, RecursionError) as error:
                raise self._refused(f"argument {slot.label}", error) from None
            sizes[slot.label] = packer.size
            if (room := room - packer.size) < 0:
                raise self._too_large(sizes, max_bytes)
        count = len(args)
        named = {slots[at].key: nodes[at] for at in range(count, len(nodes))}
        data = _dump((nodes[:count], named))
        if len(data) > max_bytes:
            sizes = {slot.label: len(_dump(node)) for slot, node in zip(slots, nodes, strict=True)}
            raise self._too_large(sizes, max_bytes)
        return data.decode()

    def decode_call(self, payload: bytes | str) -> tuple[Sequence[Any], dict[str, Any]]:
        try:
            call = parse_call(payload)
        except DAMAGE as error:
            raise self._unreadable("payload", error) from error
        if call[1] and not call[0] and len(call[1]) == 1 and isinstance(self._fn, ItemFunction):
            call = list(call[1].values()), {}  # It may be from before the task was batched.
        parameters = self._parameters
        if not (parameters.converts or self._method or may_have_tags(payload)):
            return call

        args, kwargs = call
        slots = parameters.slots(len(args), kwargs)
        values = [
            self._read(node, slot.hint, f"argument {slot.label}", convert=True)
            for slot, node in zip(slots, (*args, *kwargs.values()), strict=True)
        ]
        call = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        self._check_receiver(*call)  # A producer with only the task's name could not check.
        return call

    def fingerprint(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        """A hash that equal calls share, however they are spelt and in whichever process."""
        slots = self._fit((len(args), *kwargs), len(args), kwargs)
        lines = []
        for slot, value in zip(slots, (*args, *kwargs.values()), strict=True):
            packer = CanonicalPacker(slot.hint)
            try:
                text = packer.text(value)
            except (Refusal, RecursionError) as error:
                raise self._refused(f"argument {slot.label}", error) from None
            # Leaving defaults out keeps hashes the same when a deploy adds an optional parameter.
            with contextlib.suppress(Refusal):
                if slot.default is not Parameter.empty and text == packer.text(slot.default):
                    continue
            lines.append(f"{slot.key!a}={text}")
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()

    def encode_result(self, value: Any, max_bytes: int) -> str | None:
        if value is None:
            return None
        try:
            data = _plain_json(value, max_bytes) or _dump(
                Packer(self._parameters.result, max_bytes).pack(value)
            )
            if len(data) > max_bytes:
                raise TooLarge(max_bytes)
        except (Refusal, RecursionError) as error:
            raise self._refused("result", error) from None
        return data.decode()

    def decode_result(self, text: bytes | str | None) -> Any:
        if text is None:
            return None
        try:
            node = parse_value(text)
        except DAMAGE as error:
            raise self._unreadable("result", error) from error
        return self._read(node, self._parameters.result, "result") if may_have_tags(text) else node

    def _check_receiver(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        method = self._method
        if method and not method.has_instance(args, kwargs) and not self._warned_of_placeholder:
            self._warned_of_placeholder = True
            log.warning(
                "Task %r is a method, and takes the first argument of this call as its %r. "
                "If it needs none, make it a @staticmethod.",
                self._name,
                method.receiver,
            )

    def _fit(self, shape: object, count: int, kwargs: dict[str, Any]) -> list[Slot]:
        if (slots := self._slots.get(shape)) is not None:
            return slots
        if problem := self._parameters.misfit(count, kwargs):
            raise ArgumentError(f"Task {self._name!r}: {problem}")
        slots = self._parameters.slots(count, kwargs)
        if len(self._slots) < _MAX_SHAPES:
            self._slots[shape] = slots
            if not (self._method or any(slot.hint.converts for slot in slots)):
                self._plain_shapes.add(shape)
        return slots

    def _read(self, node: Any, hint: Hint, root: str, *, convert: bool = False) -> Any:
        try:
            value = Unpacker(hint).unpack(node)
            return convert_plain(value, hint) if convert else value
        except Refusal as refusal:
            raise self._refused(root, refusal) from refusal.__cause__
        except DAMAGE as error:
            raise self._unreadable(root, error) from error

    def _refused(self, root: str, error: Exception) -> ArgumentError:
        refusal = error if isinstance(error, Refusal) else TooDeep()
        return ArgumentError(self._sentence(root, refusal))

    def _sentence(self, root: str, refusal: Refusal) -> str:
        return f"Task {self._name!r}: {refusal.sentence(root)}"

    def _too_large(self, sizes: dict[str, int], max_bytes: int) -> ArgumentError:
        root = f"argument {max(sizes, key=sizes.__getitem__)}" if sizes else "the call"
        return self._refused(root, TooLarge(max_bytes))

    def _unreadable(self, what: str, error: BaseException) -> UnreadableJob:
        return UnreadableJob(
            f"Task {self._name!r}: the stored {what} is not something that liteq wrote "
            f"({describe(error)}). Enqueue the job again, and check what else writes to the store."
        )


class ValueCodec(Signature):
    """For a value that is stored like a result but is no task's. Errors call it by `name`."""

    def _sentence(self, root: str, refusal: Refusal) -> str:
        return refusal.sentence(self._name)


def _plain_json(value: Any, max_bytes: int) -> bytes | None:
    try:
        return _dump(value) if room_after_json((value,), max_bytes) >= 0 else None
    except UnicodeEncodeError:
        return None
