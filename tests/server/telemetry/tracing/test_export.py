import asyncio
import gc
import socket
import threading
from contextlib import ExitStack

from opentelemetry.sdk.trace import ReadableSpan

from gateway.server.telemetry.tracing.export import SpanQueue
from gateway.server.telemetry.tracing.settings import TracingSettings
from tests.e2e.kit.collector import Collector
from tests.e2e.kit.pki import Authority
from tests.e2e.kit.waiting import PATIENCE, eventually
from tests.e2e.kit.wire import response


def test_closing_does_not_wait_for_a_collector_that_hangs(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "120")
    released = threading.Event()

    def hang(wire, request):
        wire.read_body(request)
        released.wait(PATIENCE)
        wire.send(response(status=400))

    with Collector() as collector:
        collector.script(hang, "/v1/traces")
        export = SpanQueue(TracingSettings.gather(collector.url, {}))
        export.tracer.start_span("lost").end()
        asyncio.run(export.close(timeout=0))
        assert "no answer" in caplog.records[0].fields["detail"]
        released.set()
        eventually(lambda: len(caplog.records) > 1, "the exporter to give up")


def test_closing_sends_what_waits_over_tls_with_the_named_ca(monkeypatch, tmp_path):
    authority = Authority(tmp_path)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(authority.certificate))
    monkeypatch.setenv("OTEL_SERVICE_NAME", "egress")
    with Collector(authority.server_context("localhost")) as collector:
        export = SpanQueue(TracingSettings.gather(f"https://localhost:{collector.port}", {}))
        export.tracer.start_span("last").end()
        asyncio.run(export.close(timeout=30))
    assert [(s.name, s.resource["service.name"]) for s in collector.spans] == [("last", "egress")]


def test_batch_for_a_dead_collector_is_freed_without_a_garbage_collection(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    with socket.socket() as deaf, ExitStack() as stack:
        deaf.bind(("127.0.0.1", 0))
        export = SpanQueue(TracingSettings.gather(f"http://127.0.0.1:{deaf.getsockname()[1]}", {}))
        stack.callback(gc.enable)
        gc.disable()
        export.tracer.start_span("to be freed").end()
        eventually(lambda: caplog.records, "the exporter to give up")
        asyncio.run(export.close(timeout=30))
        assert "ConnectionError" in caplog.records[0].fields["detail"]
        spans = [each for each in gc.get_objects(0) if type(each) is ReadableSpan]
        assert "to be freed" not in [span.name for span in spans]
