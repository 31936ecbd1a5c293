"""A task's arguments from a schedule file, a command line or the inbox, read as annotated.

There, a date or an enum can only be written as text, and the task must not receive that text.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import NoneType
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

import msgspec

from liteq._client.definition import Definition
from liteq._codec import Signature
from liteq._codec.hints import options
from liteq._codec.parameters import Parameters
from liteq._errors import ArgumentError
from liteq._util.notation import parse_duration, parse_time

log = logging.getLogger("liteq")

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

# Each type's reader, and an example. A reader gives None or raises for text that does not fit.
_READERS: dict[type, tuple[Callable[[str], object], str]] = {
    bool: (lambda text: _TRUTH.get(text.lower()), "true"),
    int: (int, "10"),
    float: (float, "1.5"),
    Decimal: (Decimal, "1.50"),
    date: (date.fromisoformat, "2030-01-31"),
    datetime: (parse_time, "2030-01-31T09:00Z"),
    time: (time.fromisoformat, "09:30"),
    timedelta: (lambda text: timedelta(seconds=parse_duration(text, "")), "1h30m"),
    UUID: (UUID, "123e4567-e89b-12d3-a456-426614174000"),
}
_PATHS = (Path, PurePosixPath, PureWindowsPath)


@dataclass(frozen=True)
class Word:
    """An argument as it was typed, and how to read it if its parameter does not ask for text."""

    text: str
    read: Callable[[], Any]


def as_words(
    args: Sequence[Any], kwargs: Mapping[str, Any], spelling: Mapping[int | str, str]
) -> tuple[list[Any], dict[str, Any]]:
    def word(place: int | str, value: Any) -> Any:
        return Word(spelling[place], lambda: value) if place in spelling else value

    named = {name: word(name, value) for name, value in kwargs.items()}
    return [word(at, value) for at, value in enumerate(args)], named


def read_value(text: str) -> Any:
    """As JSON if it can be, and else as text."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[", '"')):
            raise ArgumentError(
                f"{text!r:.80} starts like JSON but cannot be read ({error}). Correct it, or "
                "write it as a JSON string."
            ) from None
        return text


def read_arguments(
    task: Definition, args: Sequence[Any], kwargs: Mapping[str, Any], max_bytes: int
) -> tuple[Sequence[Any], dict[str, Any]]:
    return ArgumentReader(task).read(args, kwargs, max_bytes)


class ArgumentReader:
    """Owns what is learnt of one task's annotations, for reading many calls."""

    def __init__(self, task: Definition) -> None:
        # The wrapper of a Django task has no annotations, so nothing is refused on their account.
        fn = task.of_a_job
        annotated = getattr(fn, "_liteq_annotated", fn)
        self._name = task.name
        self._refuses = annotated is fn
        self._parameters = Parameters(task.name, annotated)
        # The task's own signature is not used, as it must not resolve its annotations this early.
        self._producer, self._worker = Signature(task.name), Signature(task.name, fn)

    def read(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], max_bytes: int
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        slots = self._parameters.slots(len(args), kwargs)
        values = []
        for slot, value in zip(slots, (*args, *kwargs.values()), strict=True):
            annotation = slot.hint.annotation
            if isinstance(value, Word):
                value = _word(value, list(options(annotation, [], reveal=True)))
            try:
                value = _read(value, annotation, f"Task {self._name!r}: argument {slot.label}")
            except ArgumentError as error:
                if self._refuses:
                    raise
                log.warning("%s It is passed as it is.", error)
            values.append(value)
        named = dict(zip(kwargs, values[len(args) :], strict=True))
        # Then as a worker would, which makes models and enums of plain values.
        payload = self._producer.encode_call(tuple(values[: len(args)]), named, max_bytes)
        return self._worker.decode_call(payload)


def _word(word: Word, wanted: list[Any]) -> Any:
    """Text for a parameter that takes text, unless the word is another thing that it takes."""
    others = [option for option in wanted if not _is_text(option)]
    takes_text = len(others) < len(wanted)
    takes_containers = any(option not in (NoneType, *_READERS, *_PATHS) for option in others)
    try:
        value = word.read()
    except ArgumentError:
        if takes_text and not takes_containers:
            return word.text
        raise
    kind = type(value)
    if kind is str or Any in others or kind in others or (kind is int and float in others):
        return value
    if kind in (list, dict) and takes_containers:
        return value
    if any(get_origin(option) is Literal and value in get_args(option) for option in others):
        return value
    # A float would lose a Decimal's digits.
    reads_digits = any(cls in others for cls in (Decimal, timedelta, *_PATHS))
    if takes_text or (kind in (int, float) and reads_digits):
        return word.text
    # SQLite has no other true and false.
    return bool(value) if bool in others and kind is int and value in (0, 1) else value


def _is_text(option: Any) -> bool:
    return option is str or (get_origin(option) is Literal and type(get_args(option)[0]) is str)


def _read(value: Any, annotation: Any, place: str) -> Any:
    if not isinstance(value, str | list | dict):
        return value
    wanted = [option for option in options(annotation, [], reveal=True) if option is not NoneType]
    if isinstance(value, list | dict) and len(wanted) == 1:
        return _read_items(value, get_origin(wanted[0]), get_args(wanted[0]), place)
    if isinstance(value, str) and len(wanted) == 1 and wanted[0] in _PATHS:
        return wanted[0](value)
    readers = [reader for cls, reader in _READERS.items() if cls in wanted]
    if not isinstance(value, str) or not readers or len(readers) < len(wanted):
        return value
    for read, _ in readers:
        with suppress(ValueError, ArithmeticError):
            if (result := read(value.strip())) is not None:
                return result
    raise ArgumentError(
        f"{place} is annotated as {' or '.join(cls.__name__ for cls in wanted)}, and "
        f"{value!r:.80} cannot be read as that. Write it like {readers[0][1]}."
    )


def _read_items(value: Any, origin: Any, inner: tuple[Any, ...], place: str) -> Any:
    if isinstance(value, dict) and origin in (dict, Mapping) and len(inner) == 2:
        return {key: _read(item, inner[1], f"{place}[{key!r:.40}]") for key, item in value.items()}
    if isinstance(value, list) and inner and inner[1:] in ((), (...,)):
        return [_read(item, inner[0], f"{place}[{at}]") for at, item in enumerate(value)]
    return value
