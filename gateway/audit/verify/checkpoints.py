"""The checkpoint file: what the log held once, to be kept where its writers cannot reach."""

import json
from pathlib import Path

from gateway.audit.verify.summary import LogSummary
from gateway.audit.write.encoding import timestamp

_FORMAT = "sandbox-gateway audit checkpoint"
_VERSION = 1


def text_of(summary: LogSummary, now: float) -> str:
    head = {"format": _FORMAT, "version": _VERSION, "time": timestamp(now)}
    return json.dumps(head | summary.fields(), separators=(",", ":")) + "\n"


def load(path: Path) -> LogSummary:
    """Raises ValueError with the fix."""
    again = "Give one file, as `gateway audit checkpoint` wrote it."
    try:
        fields = json.loads(path.read_bytes())  # Takes a BOM, and PowerShell's UTF-16.
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON ({error}). {again}") from None
    if not isinstance(fields, dict) or fields.get("format") != _FORMAT:
        raise ValueError(f"{path} is not a checkpoint file. {again}")
    if fields.get("version") != _VERSION:
        raise ValueError(
            f"{path} has version {fields.get('version')!r:.20}, and this release reads version "
            f"{_VERSION}. Upgrade the gateway."
        )
    try:
        return LogSummary.parse(fields)
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}. {again}") from None
