"""The token bucket behind every rate limit that a process keeps in memory."""

from dataclasses import dataclass, field

_FIRST_SWEEP = 1024


@dataclass(slots=True)
class TokenBucket:
    """Starts with `size` tokens and gains `rate` a second, up to `size`. Its owner may add more.

    With a `fill_interval`, tokens come only when the clock passes a multiple of it, as in Envoy.
    """

    size: float
    rate: float
    fill_interval: float = 0
    tokens: float = field(init=False)
    _filled: float = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.tokens = self.size

    def available(self, now: float) -> float:
        if self.fill_interval:
            now -= now % self.fill_interval
        # A clock that is set back takes nothing away.
        if self.tokens < self.size and now > self._filled:
            self.tokens = min(self.size, self.tokens + (now - self._filled) * self.rate)
        self._filled = now
        return self.tokens

    def take(self, now: float, cost: float = 1) -> bool:
        """Takes all of the cost, or nothing."""
        if self.available(now) < cost:
            return False
        self.tokens -= cost
        return True

    def refund(self) -> None:
        self.tokens = min(self.size, self.tokens + 1)


class TokenBuckets:
    """One bucket for each key. Full ones are forgotten, so memory follows the keys in use."""

    def __init__(self, size: float, rate: float, fill_interval: float = 0) -> None:
        self._shape = size, rate, fill_interval
        self._buckets: dict[str, TokenBucket] = {}
        self._sweep_at = _FIRST_SWEEP

    def __len__(self) -> int:
        return len(self._buckets)

    def take(
        self, key: str, now: float, cost: float = 1, shared: TokenBucket | None = None
    ) -> bool:
        """Takes the cost from the key's bucket and from the `shared` one, or from neither."""
        if shared is not None and shared.available(now) < cost:
            return False
        if key not in self._buckets:
            if len(self._buckets) >= self._sweep_at:
                self._buckets = {
                    k: b for k, b in self._buckets.items() if b.available(now) < b.size
                }
                self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._buckets))
            self._buckets[key] = TokenBucket(*self._shape)
        return self._buckets[key].take(now, cost) and (shared is None or shared.take(now, cost))

    def refund(self, key: str) -> None:
        if key in self._buckets:
            self._buckets[key].refund()
