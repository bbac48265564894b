"""Unicode normalisation of a sandbox's text, which is quadratic in a run of combining marks."""

import unicodedata
from functools import lru_cache
from typing import Literal

_SLICE = 64


def normalised(form: Literal["NFD", "NFKC"], text: str) -> str:
    """Raises ValueError for a run of marks that no language has (UAX #15, 13)."""
    if text.isascii():
        return text
    for start in range(0, len(text) - _SLICE, _SLICE):
        if all(map(_is_mark, text[start : start + _SLICE])):
            raise ValueError("there are too many combining marks in a row")
    return unicodedata.normalize(form, text)


@lru_cache(maxsize=2048)  # Room for every mark that there is.
def _is_mark(character: str) -> bool:
    return unicodedata.combining(unicodedata.normalize("NFKD", character)[0]) > 0
