"""Loads OpenTelemetry, if there is a collector to send to."""

import logging
from typing import TYPE_CHECKING

from gateway.core.logs import event
from gateway.server.telemetry.tracing.settings import TracingSettings

if TYPE_CHECKING:
    from gateway.server.telemetry.tracing.spans import Spans


def tracer_for(settings: TracingSettings) -> "Spans | None":
    """Raises ValueError."""
    for warning in settings.warnings:
        event(logging.WARNING, "tracing_problem", detail=warning)
    if settings.url is None:
        return None
    from gateway.server.telemetry.tracing.spans import Spans

    return Spans(settings)
