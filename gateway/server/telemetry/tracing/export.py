"""The way to the collector: a bounded queue, and one thread that posts what is in it."""

import asyncio
import logging
import ssl
import threading
import traceback
from collections.abc import Sequence
from importlib.metadata import version
from time import monotonic
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from gateway.core.logs import event
from gateway.server.telemetry.tracing.settings import TracingSettings

_NAME = "sandbox-gateway"
_SHUTDOWN_TIMEOUT = 2.0
_LOG_INTERVAL = 60.0


class SpanQueue:
    """Raises ValueError. It starts a thread, so each worker makes its own after the fork."""

    def __init__(self, settings: TracingSettings) -> None:
        _check_files(settings)
        _quieten_library()
        self._session = _Session()
        release = version(_NAME)
        ours = Resource.create({"service.name": _NAME, "service.version": release})
        try:
            resource = ours.merge(OTELResourceDetector().detect())
            self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            exporter = _Exporter(settings, self._session)
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        except ValueError as error:
            raise ValueError(f"an OTEL_ variable has a value that is refused: {error}") from None
        self.tracer = self._provider.get_tracer(_NAME, release)

    async def close(self, timeout: float = _SHUTDOWN_TIMEOUT) -> None:
        """Sends what is queued, but does not wait for a collector that fails or is slow."""
        # Not in the loop's pool, whose threads are waited for at exit.
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        failures, deadline = self._session.failures, monotonic() + timeout
        closing.start()
        while closing.is_alive() and self._session.failures == failures and monotonic() < deadline:
            await asyncio.sleep(0.005)
        if closing.is_alive():
            _warn(self._session.cause)


class _Session(requests.Session):
    """Notes why a post failed, in words that quote no header and nothing of the collector's."""

    def __init__(self) -> None:
        super().__init__()
        # *_PROXY may name this very gateway, and .netrc is not for the collector.
        self.trust_env = False
        self.cause = "no answer"
        self.failures = 0

    def request(self, *args: Any, **options: Any) -> requests.Response:
        """Never raises: the exporter would keep the error, and with it the batch, in a cycle."""
        for is_last in (False, True):
            try:
                response = super().request(*args, **options)
            except Exception as error:
                cause = type(error).__name__
                timed_out = isinstance(error, requests.Timeout)
                unreached = isinstance(error, requests.ConnectionError)
                _clear_frames(error)
                if unreached and not timed_out and not is_last:
                    continue  # A kept connection may have gone stale.
                response = requests.Response()
                response.status_code = 503 if unreached or timed_out else 400
            else:
                cause = f"status {response.status_code}"
            break
        if 300 <= response.status_code < 400:  # The exporter would take it for success.
            response.status_code = 400
        self.cause = "no answer" if response.ok else cause
        self.failures += not response.ok
        return response


def _clear_frames(error: BaseException | None) -> None:
    """Its frames hold the batch, and a serving gateway seldom collects old cycles."""
    while error is not None and error.__traceback__ is not None:
        traceback.clear_frames(error.__traceback__)
        error.__traceback__ = None
        error = error.__cause__ or error.__context__


class _Exporter(OTLPSpanExporter):
    """Logs once when spans stop arriving, and once when they arrive again."""

    def __init__(self, settings: TracingSettings, session: _Session) -> None:
        super().__init__(endpoint=settings.url, session=session)
        self._posts = session
        self._failing = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        failing = result is not SpanExportResult.SUCCESS
        if failing and not self._failing:
            _warn(self._posts.cause)
        elif self._failing and not failing:
            event(logging.INFO, "spans_sent_again")
        self._failing = failing
        return result


def _warn(cause: str) -> None:
    detail = (
        f"The collector does not take spans ({cause}). Check that its address is for OTLP over "
        "HTTP, and OTEL_EXPORTER_OTLP_HEADERS. Requests and the audit log are not affected."
    )
    event(logging.WARNING, "spans_not_sent", detail=detail)


class _ThrottledHandler(logging.Handler):
    """Passes on each of the library's messages once a minute, without the values in it."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._logged_at: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("opentelemetry.exporter"):  # _Exporter tells of those.
            return
        place, now = (record.pathname, record.lineno), monotonic()
        if place not in self._logged_at or now - self._logged_at[place] >= _LOG_INTERVAL:
            self._logged_at[place] = now
            # With no arguments apart, the values may be in the text itself.
            text = str(record.msg).replace("%s", "[...]") if record.args else record.name
            event(logging.WARNING, "tracing_problem", detail=f"OpenTelemetry: {text}")


def _quieten_library() -> None:
    library = logging.getLogger("opentelemetry")
    library.handlers, library.propagate = [_ThrottledHandler()], False


def _check_files(settings: TracingSettings) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    what = f"OTEL_EXPORTER_OTLP_CERTIFICATE {settings.ca}"
    try:
        if settings.ca and not settings.ca.is_dir():
            context.load_verify_locations(settings.ca)
        if certificate := settings.client_certificate:
            what = f"OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE {certificate} with its key"
            context.load_cert_chain(certificate, settings.client_key, password="")
    except ssl.SSLError:
        raise ValueError(f"cannot use {what}: expected PEM, with no password.") from None
    except OSError as error:
        raise ValueError(f"cannot read {what}: {error.strerror}.") from None
