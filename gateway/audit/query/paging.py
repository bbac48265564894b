"""A list, newest first, one page at a time.

A cursor names the last row that was given, and not a number of rows. So the pages hold each row
that existed at the first one exactly once, whatever is written meanwhile.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from gateway.storage.interface import Place, Selection

# The format's version, the digits of a time, and a position. It needs no escaping in a URL.
_CURSOR = re.compile(r"1-([0-9]{4})" + "([0-9]{2})" * 5 + r"([0-9]{6})-([0-9]{1,18})")


def page[T](
    read: Callable[[Selection], Iterator[tuple[T, Place]]], selection: Selection, after: str | None
) -> tuple[list[T], str | None]:
    """Up to `selection.limit` rows, and a cursor if more follow. Raises ValueError."""
    size = selection.limit
    start = None if after is None else _place(after)
    found = list(read(replace(selection, after=start, limit=size and size + 1)))
    cursor = _cursor(found[size - 1][1]) if size and len(found) > size else None
    return [row for row, _ in found[:size]], cursor


def _cursor(place: Place) -> str:
    time, position = place
    return f"1-{re.sub('[^0-9]', '', time)}-{position}"


def _place(cursor: str) -> Place:
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise ValueError(
            f"{cursor[:80]!r} is not a cursor of this list. Give the one that came with the "
            "previous page, or none for the first page."
        )
    *time, position = parts.groups()
    return "{}-{}-{}T{}:{}:{}.{}Z".format(*time), int(position)
