"""From a row of liteq_inbox to its job. This calls the application's key functions and models."""

from contextlib import suppress
from functools import cache, partial
from typing import Any

import msgspec
from msgspec import Raw

from liteq._client.core import Core
from liteq._client.new_job import fill, template
from liteq._client.options import USING, checked
from liteq._client.typed_in import ArgumentReader, Word
from liteq._codec import Signature
from liteq._errors import ArgumentError, LiteqError
from liteq._model.failure import failure_of
from liteq._model.inbox import Arrival, InboxRow, Text, read_priority, read_text, read_time
from liteq._model.stored import Failure, NewJob

_ARGS = msgspec.json.Decoder(list[Raw] | None), 'a JSON array, as in [1, "two"]'
_KWARGS = msgspec.json.Decoder(dict[str, Raw] | None), 'a JSON object, as in {"to": "ann"}'
_NO_LIMIT = 2**62


class RowReader:
    """Owns what is learnt of each task's annotations, which costs more than reading a row."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._reader_of = cache(ArgumentReader)

    def arrival(self, row: InboxRow) -> Arrival:
        definition, config, payload = self._core.definitions[row.task], self._core.config, None
        try:
            with self._core.around_key_function():
                args, kwargs = self._arguments(row)
                # First, so that a retry gets the right types if the fault lies elsewhere.
                payload = definition.signature.encode_call(args, kwargs, config.max_payload)
                blank = template(definition, _options(row), config.keep)
                return Arrival(row.id, fill(blank, definition, args, kwargs, config.max_payload))
        except BaseException as error:
            return self.refusal(row, error, payload)

    def refusal(self, row: InboxRow, error: BaseException, payload: str | None = None) -> Arrival:
        """A dead job, with what can be read of the row. It calls none of the task's functions."""
        task, options = self._core.definitions[row.task], {}
        with suppress(LiteqError):
            options = _options(row)
        place = options.get("queue", task.queue), options.get("priority", task.priority)
        job, found = NewJob(task.name, *place, payload or _as_written(row)), failure_of(error)
        trace = "" if isinstance(error, LiteqError) and not error.__cause__ else found.traceback
        return Arrival(row.id, job, Failure(found.type, f"liteq_inbox: {found.message}", trace))

    def _arguments(self, row: InboxRow) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The values as the task's annotations ask for them, since JSON has no date or UUID."""
        limit = self._core.config.max_payload
        # Spaces and escapes can make JSON longer than liteq's own, which is measured later.
        if (size := len(row.args or "") + len(row.kwargs or "")) > 8 * limit:
            raise ArgumentError(
                f"The arguments are {size:,} bytes, and max_payload is {limit:,}. Pass an id."
            )
        placed, named = _parsed(row)
        words = [_word(raw) for raw in placed], {name: _word(raw) for name, raw in named.items()}
        args, kwargs = self._reader_of(self._core.definitions[row.task]).read(*words, limit)
        return tuple(args), kwargs


def _options(row: InboxRow) -> dict[str, Any]:
    given = {
        "queue": read_text(row.queue, "queue"),
        "priority": read_priority(row.priority),
        "run_at": read_time(row.run_at),
        "unique_key": read_text(row.unique_key, "unique_key"),
    }
    return checked(given, USING, "liteq_inbox")


def _parsed(row: InboxRow) -> tuple[list[Raw], dict[str, Raw]]:
    return _json(row.args, "args", *_ARGS) or [], _json(row.kwargs, "kwargs", *_KWARGS) or {}


def _json(stored: Text, column: str, decoder: msgspec.json.Decoder[Any], shape: str) -> Any:
    try:
        return decoder.decode(stored) if stored else None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ArgumentError(
            f"{column}={_escaped(stored)!r:.80} cannot be read ({error}). Give the text of {shape}."
        ) from None


def _word(raw: Raw) -> Any:
    """A number keeps its digits, in case its parameter is a Decimal."""
    try:
        value = msgspec.json.decode(raw)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        shown = _escaped(bytes(raw))
        raise ArgumentError(f"{shown!r:.80} cannot be read ({error}). Correct it.") from None
    is_number = type(value) in (int, float)
    return Word(bytes(raw).decode(), partial(msgspec.json.decode, raw)) if is_number else value


def _as_written(row: InboxRow) -> str:
    try:
        args, kwargs = msgspec.json.decode(msgspec.json.encode(_parsed(row)))
        return Signature(row.task).encode_call(tuple(args), kwargs, _NO_LIMIT)
    except (LiteqError, ValueError, msgspec.DecodeError, RecursionError):
        return f"args: {_escaped(row.args)}, kwargs: {_escaped(row.kwargs)}"


def _escaped(stored: Text) -> str:
    text = stored.decode(errors="backslashreplace") if isinstance(stored, bytes) else stored
    return "NULL" if text is None else text.replace("\0", "\\x00")
