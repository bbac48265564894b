"""Turns the bytes of a user's file into text."""

import webencodings


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or what a byte order mark names: Windows PowerShell's `>` writes UTF-16.

    Raises UnicodeDecodeError, which carries the bytes. A caller that checks the text's form and
    has its own message for a bad one passes `errors="replace"`.
    """
    text: str = webencodings.decode(data, webencodings.UTF8, errors)[0]
    return text
