"""Bounds how many requests get spans, so that no sandbox can flood the collector."""

from collections.abc import Callable
from time import monotonic

SHARES = 5
"""All grants together get this many times what one does."""


class SpanRateLimiter:
    def __init__(self, per_second: int, clock: Callable[[], float] = monotonic) -> None:
        self._per_second = per_second
        self._clock = clock
        self._second = -1
        self._left = 0
        self._taken: dict[str, int] = {}

    def take(self, grant: str) -> bool:
        if (second := int(self._clock())) != self._second:
            self._second, self._left, self._taken = second, self._per_second * SHARES, {}
        taken = self._taken.get(grant, 0)
        if taken >= self._per_second or not self._left:
            return False
        self._taken[grant] = taken + 1
        self._left -= 1
        return True
