"""The flags for OpenTelemetry spans."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from gateway.cli.options.common import setting
from gateway.server.telemetry.tracing.settings import PER_SECOND, TracingSettings


class _Host(click.ParamType[str]):
    name = "HOST"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from gateway.policy.eval.hosts import HostPattern

        try:
            return str(HostPattern.parse(value.strip()))
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        return rv.replace(",", " ").split()


TRACING_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    setting(
        "--otlp-endpoint",
        metavar="URL",
        help="Send spans to this OTLP/HTTP collector. By default OTEL_EXPORTER_OTLP_ENDPOINT.",
    ),
    setting(
        "--trace-upstream",
        type=_Host(),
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
    try:
        return TracingSettings.gather(take("otlp_endpoint"), os.environ, per_second, upstreams)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--otlp-endpoint'") from None
