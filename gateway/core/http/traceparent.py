"""Reads and writes the `traceparent` of W3C Trace Context."""

import re
from typing import NamedTuple

from gateway.core.values import Headers

EXAMPLE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

# Section 3.2: only versions after 00 may have more fields, and zeros are no id.
_FORM = re.compile(
    r"(?!ff)(?!00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})"
    r"(?:-.*)?"
)


class Parent(NamedTuple):
    """A span that others continue from."""

    trace_id: str
    span_id: str
    flags: int

    def __str__(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.flags:02x}"


def parse(text: str) -> Parent | None:
    match = _FORM.fullmatch(text)
    return Parent(match[1], match[2], int(match[3], 16)) if match else None


def of_request(headers: Headers) -> Parent | None:
    """A malformed or repeated field counts as none."""
    found = [value for name, value in headers if len(name) == 11 and name.lower() == b"traceparent"]
    return parse(found[0].strip(b" \t").decode("latin-1")) if len(found) == 1 else None


def normalise(text: str) -> str | None:
    """What an operator gave, in any letter case, as version 00. None if it is no traceparent."""
    parent = parse(text.strip().removeprefix("\ufeff").lower())
    return str(parent) if parent else None
