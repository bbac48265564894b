"""Bounds how many requests get spans, so that no sandbox can flood the collector."""

from collections.abc import Callable
from time import monotonic

from gateway.core.rate_limit import TokenBucket, TokenBuckets

SHARES = 5
"""All grants together get this many times what one does."""


class SpanRateLimiter:
    def __init__(self, per_second: int, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._grants = TokenBuckets(per_second, per_second, fill_interval=1)
        self._all = TokenBucket(per_second * SHARES, per_second * SHARES, fill_interval=1)

    def take(self, grant: str) -> bool:
        return self._grants.take(grant, self._clock(), shared=self._all)
