"""Metrics, request log lines and traces. None of them affects a decision."""
