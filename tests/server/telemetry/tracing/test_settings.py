import subprocess
import sys

import pytest

from gateway.core.http.traceparent import EXAMPLE
from gateway.server.settings import StartError
from gateway.server.startup import tracer_for
from gateway.server.telemetry.tracing.settings import TracingSettings

BASE = "http://collector.example.com:4318"
URL = f"{BASE}/v1/traces"
GENERAL = {"OTEL_EXPORTER_OTLP_ENDPOINT": BASE}


@pytest.mark.parametrize(
    ("flag", "environ", "url", "warning"),
    [
        (None, {}, None, None),
        (f" {BASE}/\r", {}, URL, None),
        (
            URL,
            {"OTEL_EXPORTER_OTLP_ENDPOINT": "x", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
            URL,
            None,
        ),
        (None, GENERAL, URL, None),
        (None, GENERAL | {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{BASE}/a"}, f"{BASE}/a", None),
        (None, GENERAL | {"OTEL_TRACES_EXPORTER": "none"}, None, None),
        (None, GENERAL | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None, "port 4318"),
        (None, {"OTEL_EXPORTER_OTLP_ENDPOINT": "collector:4317"}, None, "expected a URL"),
        (BASE, {"OTEL_SDK_DISABLED": "TRUE"}, None, "OTEL_SDK_DISABLED"),
        (None, {"TRACEPARENT": "nonsense"}, None, "TRACEPARENT is ignored"),
    ],
)
def test_flag_comes_before_variables_and_a_bad_variable_only_warns(flag, environ, url, warning):
    settings = TracingSettings.gather(flag, environ)
    assert settings.url == url
    assert [warning in text for text in settings.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    "flag", ["", "c.example:4318", "grpc://c.example", "http://c:x", "http://me:s3cret@c.example"]
)
def test_bad_endpoint_is_refused_without_being_quoted(flag):
    with pytest.raises(ValueError, match="URL") as caught:
        TracingSettings.gather(flag, {})
    assert "s3cret" not in str(caught.value)


def test_traceparent_variable_may_have_other_case_and_a_carriage_return():
    assert (
        TracingSettings.gather(None, {"TRACEPARENT": f"{EXAMPLE.upper()}\r"}).traceparent == EXAMPLE
    )


def test_collectors_headers_are_secret_even_while_no_spans_are_sent():
    name = "OTEL_EXPORTER_OTLP_TRACES_HEADERS"
    assert TracingSettings.gather(None, {name: "a=b"}).secret_variables == {name}


def test_client_key_is_a_secret_file(tmp_path):
    settings = TracingSettings.gather(BASE, {"OTEL_EXPORTER_OTLP_CLIENT_KEY": str(tmp_path)})
    assert settings.secret_files == [tmp_path]


@pytest.mark.parametrize("name", ["CERTIFICATE", "CLIENT_CERTIFICATE"])
def test_unusable_tls_file_is_named_at_the_start(name, tmp_path):
    environ = {f"OTEL_EXPORTER_OTLP_{name}": str(file := tmp_path / "a.pem")}
    for words in ("No such file", "expected PEM"):
        with pytest.raises(StartError, match=f"OTLP_{name} .*{words}"):
            tracer_for(TracingSettings.gather(BASE, environ))
        file.write_text("nonsense")


def test_opentelemetry_is_not_loaded_while_no_collector_is_named():
    code = (
        "import sys; from gateway.server import startup; "
        "startup.tracer_for(startup.TracingSettings()); "
        "assert 'opentelemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
