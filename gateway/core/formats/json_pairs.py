"""A JSON object, read with nothing merged or refused, for a caller that judges only parts of it.

Each object is a tuple of its (key, value) pairs, so the caller sees a repeated key where it looks.
A number is the bytes that spell it. No error quotes the body.
"""

import json
import re
from collections.abc import Container
from typing import Any

from gateway.core.formats import json_body

type Pairs = tuple[tuple[str, Any], ...]

# A value costs a model at least one token, so no context window holds this many.
MOST_VALUES = 2_000_000
_DEEPEST = 1000

_HOOKS: dict[str, Any] = {
    "object_pairs_hook": tuple,
    "parse_int": str.encode,
    "parse_float": str.encode,
    "parse_constant": json_body.refuse_constant,
}
_DECODER = json.JSONDecoder(**_HOOKS)
_PUNCTUATION = re.compile(r"[ \t\r\n]*[{:,}][ \t\r\n]*")


def read(data: bytes) -> Pairs:
    """Raises ValueError."""
    if len(data) > 2 * MOST_VALUES:
        json_body.check_bounds(data, MOST_VALUES, _DEEPEST)
    value = json_body.decoded(data, **_HOOKS)
    if not isinstance(value, tuple):
        raise ValueError("the body is not a JSON object")
    return value


def without(data: bytes, keys: Container[str]) -> bytes:
    """An object that `read` has taken, less some members. The others keep their bytes."""
    text, kept, end = data.decode(), [], 0
    while (start := _after_punctuation(text, end)) < len(text) and text[start] == '"':
        key, end = _DECODER.raw_decode(text, start)
        _, end = _DECODER.raw_decode(text, _after_punctuation(text, end))
        if key not in keys:
            kept.append(text[start:end])
    return f"{{{','.join(kept)}}}".encode()


def _after_punctuation(text: str, at: int) -> int:
    found = _PUNCTUATION.match(text, at)
    return found.end() if found else len(text)
