"""What a path may come to mean on a lenient server."""

import re
from functools import cache

from gateway.core.http.unicode import normalised

_MOST_ENCODINGS = 8
_ESCAPE = re.compile(rb"%(?=[0-9a-fA-F]{2})")
# Forms that some decoders accept for `.`, `/` and `\`: over-long UTF-8, and `%uXXXX`.
# Each branch starts with a plain byte, which lets `re` skip ahead to the next of them.
_OVERLONG = re.compile(rb"((?:\xc0|\xc1|\xe0[\x80\x81]|\xf0\x80[\x80\x81])[\x80-\xbf])")
_PERCENT_U = re.compile(rb"%[uU]([0-9a-fA-F]{4})")
# Servers cut a segment at `;`, and at NUL, `?` or `#` once decoded. Some also trim white space.
_DOT_SEGMENT = re.compile(r"/[\x00-\x20]*\.\.?[\x01-\x20]*(?:[/;?#\x00]|\Z)")


def fully_decoded(path: str) -> str:
    """Undo every layer of encoding in a path as sent, and read `\\` as `/`.

    Raises ValueError if the layers do not end, or make it far longer.
    """
    if path.isascii() and "%" not in path:
        return path.replace("\\", "/")
    raw = path.encode("latin-1")
    for _ in range(_MOST_ENCODINGS):
        decoded = _decode_once(raw)
        if decoded == raw:
            return raw.decode("utf-8", "replace").replace("\\", "/")
        # One ligature stands for 18 letters, which every later step would have to read.
        if len(decoded) > 3 * len(path) + 1024:
            raise ValueError("the path has too many characters that stand for several")
        raw = decoded
    raise ValueError("the path is percent-encoded too many times over")


def has_dot_segment(path: str) -> bool:
    return _DOT_SEGMENT.search(fully_decoded(path)) is not None


def unquoted(raw: bytes) -> bytes:
    """As urllib's `unquote_to_bytes`, which takes a step in Python for each `%`."""
    escaped = b"\\x".join(_ESCAPE.split(raw.replace(b"\\", b"\\\\")))
    return escaped.decode("unicode_escape").encode("latin-1")


def _decode_once(raw: bytes) -> bytes:
    if b"%" in raw:
        raw = _PERCENT_U.sub(lambda m: chr(int(m[1], 16)).encode("utf-8", "replace"), raw)
        raw = unquoted(raw)
    if raw.isascii():
        return raw
    parts = _OVERLONG.split(raw)
    parts[1::2] = map(_shortest_form, parts[1::2])
    text = normalised("NFKC", b"".join(parts).decode("utf-8", "surrogateescape"))
    return text.encode("utf-8", "surrogateescape")


@cache  # There are 384.
def _shortest_form(overlong: bytes) -> bytes:
    return bytes([(overlong[-2] & 1) << 6 | overlong[-1] & 0x3F])
