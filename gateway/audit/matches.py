"""From what was typed for one field to what the stored value is held against. No I/O."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from urllib.parse import quote

from gateway.model import Reason
from gateway.protocols.hosts import canonical_host
from gateway.store.interface import DECISIONS, Match, Origin, Pattern, Prefix

MAPS = ("labels", "params", "details")
NUMBERS = ("port", "status", "bytes_up", "bytes_down", "duration_ms", "redactions")
_LOWER_CASE = ("decision", "scheme", "trace_id")
_CHOICES = {"decision": DECISIONS, "enforced": ("true", "false")}
_SCHEMES = ("https", "http", "tls", "tcp")
_ID_LENGTH = 32
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_ORIGIN = re.compile(r"(?:([a-z]+)://)?(\[[^]]+\]|[^:/]+)(?::([0-9]{1,5}))?/?")


def known(kind: str, typed: str, names: Sequence[str]) -> str:
    """The name as it is stored. Raises ValueError with the nearest one."""
    name = typed.strip().lower().replace("-", "_")
    if name in names:
        return name
    near = get_close_matches(name, names, 1)
    fix = f"Did you mean {near[0]}?" if near else f"The {kind}s are {', '.join(names)}."
    raise ValueError(f"there is no {kind} {typed!r}. {fix}")


def matches_for(name: str, text: str) -> list[Match]:
    """Any one of them will do. Raises ValueError with the fix."""
    if name != "path" or text.isascii():
        return [_value(name, text)]
    # A path is stored as it was sent, and clients send such letters in one of these ways.
    raw = text.encode(errors="replace").decode("latin-1")
    escaped = re.sub(r"[\x80-\xff]+", lambda found: quote(found[0], encoding="latin-1"), raw)
    lower = re.sub(r"%[89A-F][0-9A-F]", lambda found: found[0].lower(), escaped)
    return [_value(name, form) for form in dict.fromkeys((text, raw, escaped, lower))]


def _value(name: str, text: str) -> Match:
    if name == "time":
        raise ValueError("choose times with --since and --until.")
    if name in MAPS:
        raise ValueError(f"name a key, as in {name}.KEY=VALUE.")
    if not text:
        return None
    if name in _CHOICES and text.lower() not in _CHOICES[name]:
        raise ValueError(f"{name} is {' or '.join(_CHOICES[name])}, not {text!r}.")
    if name == "enforced":
        return text.lower() == "true"
    if name in NUMBERS:
        return number_for(name, text)
    if name == "host":
        return _origin(text)
    if name == "reason":
        return known("reason", text, [reason.value for reason in Reason])
    if name == "method":
        return text.upper()
    # The command line gives bytes that are not UTF-8 as surrogates, which no database takes.
    text = text.encode(errors="replace").decode()
    if name == "path" and "*" in text:
        return Pattern(text)
    if name == "id":
        text = text.strip().lower()
        return Prefix(text) if 0 < len(text) < _ID_LENGTH else text
    if name == "trace_id" and (parent := _TRACEPARENT.fullmatch(text.strip().lower())):
        return parent[1]
    return text.lower() if name in _LOWER_CASE else text


def number_for(name: str, text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    fix = ""
    if name == "status" and re.fullmatch(r"[1-5](xx|\*+)", text.lower()):
        fix = f" Give two filters, 'status>={text[0]}00' and 'status<={text[0]}99'."
    raise ValueError(f"{name} is a number, not {text!r}.{fix}")


def _origin(text: str) -> Match:
    """A host, alone or as the table shows it."""
    text = text.strip()
    parts = _ORIGIN.fullmatch(text.lower())
    scheme, name, port = parts.groups() if parts else (None, text, None)
    if scheme not in (None, *_SCHEMES):
        raise ValueError(f"{text!r} has an unknown scheme. The schemes are {', '.join(_SCHEMES)}.")
    host = _host(name)
    match = Pattern(host) if "*" in host else host
    return Origin(match, scheme, int(port) if port else None) if scheme or port else match


def _host(text: str) -> str:
    try:
        if "*" not in text:
            return canonical_host(text)
        labels = text.lower().removesuffix(".").split(".")
        pattern = ".".join(part if part.isascii() else canonical_host(part) for part in labels)
        if re.fullmatch(r"[a-z0-9_.*-]+", pattern):
            return re.sub(r"\*+", "*", pattern)
    except ValueError:
        pass
    raise ValueError(
        f"{text!r} is not a host. Write a name, an address or a pattern such as '*.example.com', "
        "with a scheme or a port if you wish. Choose a path with --where path=P."
    )
