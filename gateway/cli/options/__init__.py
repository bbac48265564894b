"""Flags that commands share, and how the flags of `serve` and `run` become `Settings`."""
