"""OpenTelemetry spans for each request, sent over OTLP. Only `settings` loads while that is off."""
