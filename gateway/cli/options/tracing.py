"""The flags for OpenTelemetry spans."""

import os
from collections.abc import Callable
from typing import Any

import click

from gateway.cli.errors import usage_errors
from gateway.cli.options.common import Parsed, setting
from gateway.policy.eval.hosts import HostPattern
from gateway.server.telemetry.tracing.settings import PER_SECOND, TracingSettings


def _host(text: str) -> str:
    return str(HostPattern.parse(text))


TRACING_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    setting(
        "--otlp-endpoint",
        metavar="URL",
        help="Send spans to this OTLP/HTTP collector. By default OTEL_EXPORTER_OTLP_ENDPOINT.",
    ),
    setting(
        "--trace-upstream",
        type=Parsed("HOST", _host),
        multiple=True,
        help="Send this host a traceparent that names the gateway's span. Repeatable.",
    ),
    setting(
        "--max-traced-per-second",
        type=click.IntRange(1, 1_000_000),
        metavar="N",
        default=PER_SECOND,
        help="A grant's requests that get spans. All grants together get five times as many.",
    ),
)


def tracing_settings(take: Callable[[str], Any]) -> TracingSettings:
    per_second, upstreams = take("max_traced_per_second"), take("trace_upstream")
    with usage_errors("'--otlp-endpoint'"):
        return TracingSettings.gather(take("otlp_endpoint"), os.environ, per_second, upstreams)
