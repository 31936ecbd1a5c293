"""From a task and its checked options to the `NewJob` that the store is given."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import asdict, replace

from liteq._client.definition import Definition
from liteq._model.job import RenamedJob
from liteq._model.stored import NO_EXTRAS, Extras, NewJob


def template(definition: Definition, options: Mapping[str, Any], keep: float) -> NewJob:
    """All of a job but its arguments. It is made once, and `fill` copies it for each call."""
    expires, unique = options.get("expires"), definition.unique
    extras = Extras(
        # The task's own retries and timeout are not stored, so a deploy can change them.
        retries=options.get("retries"),
        timeout=options.get("timeout"),
        keep=0.0 if definition.fn and definition.keep is None and not keep else definition.keep,
        metadata=options.get("metadata"),
        tags=options.get("tags", ()),
        parents=options.get("after", ()),
        regardless=options.get("regardless", False),
        rule=definition.gates.rule if definition.gates else None,
        joins_waiting=bool(unique and unique.joins_waiting),
        debounce=unique.debounce if unique else None,
    )
    waits = any(options.get(key) for key in ("delay", "after", "expires")) or "run_at" in options
    blank = NewJob(
        definition.name,
        options.get("queue", definition.queue),
        options.get("priority", definition.priority),
        payload="",
        pin=options.get("worker", definition.pin),
        extras=None if extras == NO_EXTRAS else extras,
        simple=not (waits or extras.tags or definition.gates or unique or "unique_key" in options),
        delay=options.get("delay", 0.0),
        run_at=options.get("run_at"),
        expires_in=None if isinstance(expires, datetime) else expires,
        expires_at=expires.timestamp() if isinstance(expires, datetime) else None,
        unique_key=options.get("unique_key"),
    )
    if definition.aliases and not blank.simple:
        return RenamedJob(**asdict(blank), aliases=definition.aliases)
    return blank


def fill(blank: NewJob, definition: Definition, args: Any, kwargs: Any, max_payload: int) -> NewJob:
    job = replace(blank, payload=definition.signature.encode_call(args, kwargs, max_payload))
    if not job.simple:
        if gates := definition.gates:
            job.gate, rule = gates.of((args, kwargs), job.queue, job.priority)
            if rule != gates.rule:
                job.extras = replace(job.extras or NO_EXTRAS, rule=rule)
        if definition.unique and job.unique_key is None:
            job.unique_key = definition.unique.key_of(args, kwargs)
            if job.unique_key is None:
                job.unique_key = definition.signature.fingerprint(args, kwargs)
    return job
