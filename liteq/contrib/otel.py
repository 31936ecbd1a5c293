"""OpenTelemetry spans that lead from an enqueue to each attempt at its job."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from opentelemetry import context, propagate, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, TracerProvider

from liteq._client.app import App
from liteq._client.current_job import CurrentJob
from liteq._client.enqueue import OutgoingJob
from liteq._errors import ConfigError, Snooze
from liteq._model.failure import causes_of

__all__ = ["instrument"]

_METADATA_KEY = "otel"

_instrumented: "weakref.WeakSet[App]" = weakref.WeakSet()


def instrument(app: App, *, tracer_provider: TracerProvider | None = None) -> None:
    """Trace this App, with the global provider unless one is given. A second call does nothing."""
    if not isinstance(app, App):
        raise ConfigError(f"instrument takes a liteq.App, not a {type(app).__name__}.")
    if app not in _instrumented:
        _instrumented.add(app)
        tracer = trace.get_tracer("liteq", tracer_provider=tracer_provider)
        app.around_enqueue(partial(_send, tracer))
        app.around_job(partial(_process, tracer))


@contextmanager
def _send(tracer: Tracer, job: OutgoingJob) -> Iterator[None]:
    # Never made current: a batch has all its spans open at once, and they would nest.
    span = _start(tracer, "send", SpanKind.PRODUCER, job)
    try:
        carrier: dict[str, str] = {}
        propagate.inject(carrier, trace.set_span_in_context(span))
        if carrier:
            job.metadata[_METADATA_KEY] = carrier
        yield
        span.set_attribute("messaging.message.id", str(job.id))
    except Exception as error:
        _record(span, error)
        raise
    finally:
        span.end()


@contextmanager
def _process(tracer: Tracer, job: CurrentJob) -> Iterator[None]:
    sender = propagate.extract(_carrier(job))
    span = _start(tracer, "process", SpanKind.CONSUMER, job, sender)
    span.set_attributes({"messaging.message.id": str(job.id), "liteq.attempt": job.attempt})
    token = context.attach(trace.set_span_in_context(span, sender))
    try:
        yield
    except BaseException as error:
        cause = causes_of(error)[0]
        if reason := job._attempt.interruption:
            span.add_event("interrupted", {"reason": reason})
        elif isinstance(cause, Snooze):
            span.add_event("snoozed")
        elif job._attempt.should_stop and not isinstance(cause, Exception):
            # An async job meets its timeout as the loop's own cancellation.
            _mark_failed(span, "JobTimeout")
        else:
            _record(span, error)
        raise
    finally:
        context.detach(token)
        span.end()


def _start(
    tracer: Tracer,
    operation: str,
    kind: SpanKind,
    job: OutgoingJob | CurrentJob,
    parent: context.Context | None = None,
) -> Span:
    attributes = {
        "messaging.system": "liteq",
        "messaging.operation.type": operation,
        "messaging.operation.name": operation,
        "messaging.destination.name": job.queue,
        "liteq.task": job.task,
    }
    return tracer.start_span(f"{operation} {job.task}", parent, kind, attributes)


def _carrier(job: CurrentJob) -> dict[str, str]:
    """Whatever else is stored under our key starts a new trace, and does not fail the job."""
    stored = job.metadata.get(_METADATA_KEY)
    pairs = stored.items() if isinstance(stored, dict) else ()
    return {key: value for key, value in pairs if isinstance(value, str)}


def _record(span: Span, error: BaseException) -> None:
    span.record_exception(error)
    _mark_failed(span, type(causes_of(error)[0]).__name__)


def _mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, kind)
