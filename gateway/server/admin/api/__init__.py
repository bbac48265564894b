"""The routes under `/v1`, each with its models. Only this package imports FastAPI, on first use."""
