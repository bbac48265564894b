"""Masks secrets in a response as it streams. It starts at `response.py`, and does no I/O."""
