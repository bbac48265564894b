"""URL-encoded fields, as in a query or a form. Text is one character for each byte."""

from urllib.parse import unquote_to_bytes

MOST_FIELDS = 10_000
MOST_ESCAPES = 500_000
LONGEST_NAME = 1024
ALL_NAMES = 128 * 1024


def read(data: bytes) -> str:
    """A form's text, which is safe to split and decode. Raises ValueError."""
    if data.count(b"&") + data.count(b";") >= MOST_FIELDS:
        raise ValueError(f"the form has more than {MOST_FIELDS:,} fields")
    if data.count(b"%") > MOST_ESCAPES:
        raise ValueError(f"the form has more than {MOST_ESCAPES:,} percent signs")
    text = data.decode("latin-1")
    for split in (text, text.replace(";", "&")):
        sizes = [len(name) for name, _ in pairs(split)]
        if max(sizes, default=0) > LONGEST_NAME or sum(sizes) > ALL_NAMES:
            raise ValueError(
                f"the form's names are over {LONGEST_NAME:,} bytes for one or {ALL_NAMES:,} for all"
            )
    return text


def pairs(text: str) -> list[tuple[str, str]]:
    """Names and values, still encoded, as most servers split them: at `&` alone."""
    return [field.partition("=")[::2] for field in text.split("&") if field]


def decoded(text: str) -> str:
    """A name or a value as its sender means it. Raises ValueError."""
    if text.isascii() and "%" not in text:
        return text.replace("+", " ")
    try:
        return unquote_to_bytes(text.replace("+", " ").encode("latin-1")).decode()
    except UnicodeDecodeError:
        raise ValueError("a field of the query or the form is not in UTF-8") from None
