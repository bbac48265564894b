"""Makes JSON fit a size by cutting its strings, and then its lists. No object loses a key."""

from collections.abc import Iterator
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any

LONGEST_STRING = 1024
_CUT = "…"
# The longest string and the longest list, in the order in which they are tried.
_BOUNDS = ((LONGEST_STRING, None), (256, None), (64, None), (64, 100), (16, 10), (16, 1), (4, 0))


class _TooLarge(Exception):
    pass


def shortened(value: Any, size: int, *, whole_lists: int = 0) -> Iterator[Any]:
    """Ever shorter copies, each of at most `size` bytes as ASCII JSON. None if its keys take more.

    A string or list that was cut ends in `…`. Lists in the first `whole_lists` levels are not cut.
    The work depends on `size`, and not on the value's own.
    """
    for longest, most in _BOUNDS:
        try:
            copy = _Copier(size, longest, most).copy(value, whole_lists)
        except _TooLarge:
            continue
        yield copy


class _Copier:
    def __init__(self, room: int, longest: int, most: int | None) -> None:
        self._room = room
        self._longest = longest
        self._most = most

    def copy(self, value: Any, whole_lists: int) -> Any:
        if isinstance(value, dict):
            self._spend(2 + 2 * len(value))
            for key in value:
                self._spend(len(_quoted(key[: self._room])))
            return {key: self.copy(member, whole_lists - 1) for key, member in value.items()}
        if isinstance(value, list):
            if whole_lists <= 0 and self._most is not None and len(value) > self._most:
                value = [*value[: self._most], _CUT]
            self._spend(2 + len(value))
            return [self.copy(member, whole_lists - 1) for member in value]
        if isinstance(value, str):
            if len(value) > self._longest:
                value = value[: self._longest] + _CUT
            self._spend(len(_quoted(value)))
        else:
            self._spend(len(str(value)))
        return value

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise _TooLarge
