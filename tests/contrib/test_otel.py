import anyio
import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

import liteq
from liteq.contrib.otel import instrument
from tests.support.helpers import sqlite_only

pytestmark = sqlite_only


class Tracing:
    def __init__(self, app):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span
        instrument(app, tracer_provider=self.provider)

    def named(self, name):
        return [span for span in self.exporter.get_finished_spans() if span.name == name]


@pytest.fixture
def tracing(app):
    return Tracing(app)


def test_a_trace_leads_from_the_request_into_sync_and_async_jobs(app, tracing):
    instrument(app, tracer_provider=tracing.provider)

    @app.task(name="first", queue="mail")
    def first():
        return second.enqueue().id

    @app.task(name="second")
    async def second():
        await anyio.sleep(0)
        with tracing.span("inner"):
            return baggage.get_baggage("tenant")

    token = context.attach(baggage.set_baggage("tenant", "acme"))
    with tracing.span("request"):
        job = first.enqueue()
    context.detach(token)
    liteq.Worker(app).run(burst=True)

    assert app.job(job.result(0)).result(0) == "acme"
    names = ["request", "send first", "process first", "send second", "process second", "inner"]
    spans = [span for name in names for span in tracing.named(name)]
    assert [span.name for span in spans] == names
    assert [s.parent.span_id for s in spans[1:]] == [s.context.span_id for s in spans[:-1]]
    assert len({span.context.trace_id for span in spans}) == 1
    assert [span.kind for span in spans[1:3]] == [SpanKind.PRODUCER, SpanKind.CONSUMER]
    for span in spans[1:3]:
        assert span.attributes["messaging.message.id"] == str(job.id)
        assert span.attributes["messaging.destination.name"] == "mail"


def test_the_spans_of_a_batch_are_siblings(app, tracing):
    task = app.task(name="t")(lambda: None)
    with tracing.span("request") as request:
        app.enqueue_many(task.prepare() for _ in range(3))
        assert trace.get_current_span() is request
    liteq.Worker(app).run(burst=True)
    sent = tracing.named("send t")
    assert [span.parent.span_id for span in sent] == [request.context.span_id] * 3
    parents = {span.parent.span_id for span in tracing.named("process t")}
    assert parents == {span.context.span_id for span in sent}


def test_errors_and_timeouts_are_errors_and_a_snooze_is_not(app, tracing):
    endings = [liteq.Snooze(0), ValueError("no")]

    @app.task(name="t", backoff=0)
    def task():
        if endings:
            raise endings.pop(0)

    @app.task(name="slow", timeout=0.01, retries=0)
    async def slow():
        await anyio.sleep_forever()

    task.enqueue()
    slow.enqueue()
    liteq.Worker(app).run(burst=True)
    assert [
        (s.status.status_code, s.attributes["liteq.attempt"], [event.name for event in s.events])
        for s in tracing.named("process t")
    ] == [
        (StatusCode.UNSET, 1, ["snoozed"]),
        (StatusCode.ERROR, 1, ["exception"]),
        (StatusCode.UNSET, 2, []),
    ]
    assert tracing.named("process slow")[0].attributes["error.type"] == "JobTimeout"


def test_a_cancellation_is_no_error(app, tracing):
    @app.task(name="t")
    async def task():
        await app.job(liteq.current_job().id).acancel()
        await anyio.sleep_forever()

    task.enqueue()
    liteq.Worker(app).run(burst=True)
    [span] = tracing.named("process t")
    assert (span.status.status_code, span.events[0].name) == (StatusCode.UNSET, "interrupted")


def test_a_failed_enqueue_is_an_error(app, tracing):
    with pytest.raises(liteq.ConfigError):
        app.ref("t").using(connection="nonsense").enqueue()
    assert tracing.named("send t")[0].status.status_code == StatusCode.ERROR


def test_a_job_with_no_usable_context_starts_a_trace(app, dsn, tracing):
    app.task(name="t")(lambda: None)
    untraced = liteq.App(dsn)
    for stored in (None, 7, {"traceparent": 7}, {"traceparent": "nonsense"}):
        untraced.ref("t").using(metadata={"otel": stored}).enqueue()
    untraced.close()
    liteq.Worker(app).run(burst=True)
    assert app.counts()["done"] == 4
    assert [span.parent for span in tracing.named("process t")] == [None] * 4
