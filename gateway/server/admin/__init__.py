"""The operator's listener: health, readiness, metrics, the console, and the API under `/v1`."""
