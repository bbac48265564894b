"""Denials that are recorded only as a count, so that a flood of them stays small. No I/O."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.audit.write import encoding
from gateway.core.errors import Reason
from gateway.core.http.addresses import origin
from gateway.core.rate_limit import TokenBucket, TokenBuckets

# For each grant and report: so many hosts if its allowance has room, and the least that it waits
# for. Further hosts are counted together, under no host.
_MOST_APART = 500
_LEAST_APART = 10
# A grant's rows of counts: so many at once, and then one for each 6 s.
_COUNTED_AT_ONCE = 1000
_COUNTED_A_DAY = 14_400

_DAY = 86_400
# Unless it is set, a day's allowance. Whoever raises the rate wants more rows, so it rises too.
_LEAST_A_DAY = 15_000
_SECONDS_AT_FULL_RATE = 150

_UNAUTHENTICATED = ""
"""The grant of whoever has proved none."""
_ALL_PEERS_A_MINUTE = 60
_ONE_PEER_A_MINUTE = 20


@dataclass(slots=True)
class _Counts:
    subject: str
    first: float
    last: float
    denials: Counter[tuple[Reason, str | None]] = field(default_factory=Counter)

    def rows(self, apart: int) -> Counter[tuple[Reason, str | None]]:
        """With only the first `apart` under their hosts."""
        rows: Counter[tuple[Reason, str | None]] = Counter()
        for n, ((reason, host), count) in enumerate(self.denials.items()):
            rows[reason, host if n < apart else None] += count
        return rows


class DenialSuppressor:
    """Both kinds of row come out of allowances, so no pattern of denials adds more than those."""

    def __init__(self, per_second: int, per_day: int | None = None) -> None:
        per_day = per_day or max(_LEAST_A_DAY, _SECONDS_AT_FULL_RATE * per_second)
        self._rate = TokenBuckets(per_second, per_second, fill_interval=1)
        self._single = TokenBuckets(per_day, per_day / _DAY)
        self._counted = TokenBuckets(_COUNTED_AT_ONCE, _COUNTED_A_DAY / _DAY)
        self._addresses = TokenBuckets(
            _ONE_PEER_A_MINUTE, _ONE_PEER_A_MINUTE / 60, fill_interval=60
        )
        self._all_addresses = TokenBucket(
            _ALL_PEERS_A_MINUTE, _ALL_PEERS_A_MINUTE / 60, fill_interval=60
        )
        self._counts: dict[str, _Counts] = {}

    def within_rate(self, grant: str, address: str, now: float) -> bool:
        """Note one denial, and tell whether it may have an event of its own."""
        if not self._rate.take(grant, now):
            return False
        if grant == _UNAUTHENTICATED and not self._addresses.take(
            origin(address), now, shared=self._all_addresses
        ):
            return False
        return self._single.take(grant, now)

    def count(self, grant: str, subject: str, reason: Reason, host: str, now: float) -> None:
        if (counts := self._counts.get(grant)) is None:
            counts = self._counts[grant] = _Counts(subject, now, now)
        counts.last = now
        apart = (reason, host) in counts.denials or len(counts.denials) < _MOST_APART
        apart = apart and grant != _UNAUTHENTICATED
        counts.denials[reason, host if apart else None] += 1

    def report(self, now: float | None = None) -> Iterator[str]:
        """An event for each count. Counting then starts again.

        Given the time, it keeps back a grant's counts until its allowance has room for their rows,
        and those of unauthenticated clients until they are a minute old.
        """
        for grant in list(self._counts):
            if now is None:
                yield from self.report_of(grant)
            elif apart := self._due(grant, now):
                yield from self._events(grant, apart)

    def report_of(self, grant: str) -> Iterator[str]:
        """One grant's counts, due or not."""
        if (counts := self._counts.get(grant)) is not None:
            fits = self._counted.take(grant, counts.last, len(counts.denials))
            yield from self._events(grant, _MOST_APART if fits else _LEAST_APART)

    def _events(self, grant: str, apart: int) -> Iterator[str]:
        counts = self._counts.pop(grant)
        for (reason, host), count in counts.rows(apart).items():
            yield encoding.counted(counts.first, counts.last, counts.subject, reason, host, count)

    def _due(self, grant: str, now: float) -> int:
        """How many hosts the allowance has room for, or 0 if the counts must wait."""
        counts = self._counts[grant]
        if grant == _UNAUTHENTICATED and 0 <= now - counts.first < 60:
            return 0
        for apart in (_MOST_APART, _LEAST_APART):
            if self._counted.take(grant, now, len(counts.rows(apart))):
                return apart
        return 0
