"""`limits`: rates and totals that every process on the database counts together."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from gateway.core.units import format_duration, format_size
from gateway.core.values import Denial, Grant, Quota, Reason
from gateway.grants.quotas.counters import Count, Counter, Counters, exhausted
from gateway.grants.quotas.leases import QuotaLease
from gateway.storage.database import Database
from gateway.storage.errors import StoreError

type Direction = Literal["upload", "download"]

_TICK = 0.25
_TICKS_TO_FORGET = 20
_TICKS_TO_SWEEP = 2400
_MOST_SKEW = 60.0
_ROUNDING = 1e-6

_SWEEP = (
    "DELETE FROM counters WHERE key IN (SELECT key FROM counters JOIN grants ON id = grant_id "
    "WHERE state IN ('revoked', 'expired') LIMIT 1000)"
)


@dataclass(frozen=True, slots=True)
class _Total:
    quota: Quota
    most: int

    def refusal(self, count: Count, now: float) -> Denial | None:
        if count.used < self.most:
            return None
        return exhausted(self.quota, _requests(self.most))

    def add(self, count: Count, now: float) -> None:
        count.used += 1


@dataclass(frozen=True, slots=True)
class _Rate:
    """A bucket that holds `most` requests, and drains at an even pace in `period`."""

    quota: Quota
    most: int
    period: float

    def refusal(self, count: Count, now: float) -> Denial | None:
        level, moment = self._drained(count, now)
        if (excess := level + 1 - self.most) <= _ROUNDING:
            return None
        rate = f"{_requests(self.most)} in {format_duration(self.period)}"
        detail = f"this {self.quota.per} may send {rate}; try again after Retry-After"
        wait = moment - now + excess * self.period / self.most
        return Denial(Reason.RATE_LIMITED, detail, self.quota.rule, retry_after=wait)

    def add(self, count: Count, now: float) -> None:
        level, count.moment = self._drained(count, now)
        count.level = level + 1

    def _drained(self, count: Count, now: float) -> tuple[float, float]:
        # A replica whose clock is behind must not let the same seconds drain twice. A clock that
        # is far behind has been set back, and waiting for it would shut everyone out.
        moment = count.moment if 0 < count.moment - now < _MOST_SKEW else now
        drained = max(0.0, moment - count.moment) * self.most / self.period
        return max(0.0, min(count.level, self.most) - drained), moment


type _Checks = dict[Counter, _Total | _Rate]


class QuotaReservation:
    """One request's way to its totals of bytes."""

    def __init__(self, loans: dict[Direction, dict[QuotaLease, Quota]]) -> None:
        self._loans = loans
        for of_direction in loans.values():
            for loan in of_direction:
                loan.users += 1

    async def expect(self, direction: Direction, size: int) -> None:
        """Raises Denial unless there is room for so many bytes now. Spends nothing."""
        loans = self._loans.get(direction, {})
        # While one loan is waited for, other requests may spend another.
        while short := next((loan for loan in loans if loan.left < size), None):
            if not await short.cover(size):
                quota = loans[short]
                raise exhausted(quota, f"{format_size(getattr(quota, direction))} to {direction}")

    async def spend(self, direction: Direction, size: int) -> None:
        """From all the totals or none. Raises Denial if these bytes may not pass."""
        if loans := self._loans.get(direction):
            await self.expect(direction, size)
            for loan in loans:
                loan.left -= size

    def close(self) -> None:
        loans, self._loans = self._loans, {}
        for of_direction in loans.values():
            for loan in of_direction:
                loan.users -= 1


class QuotaEnforcer:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._counters = Counters(database)
        self._clock = clock
        self._loans: dict[tuple[Counter, int], QuotaLease] = {}
        # Other processes only add to a count, so what this one last saw is enough to refuse.
        self._seen: dict[Counter, Count] = {}

    async def admit(
        self, grant: Grant, quotas: Sequence[Quota], upload_size: int | None
    ) -> QuotaReservation:
        """Count one request against all the quotas, or raise Denial and count it against none."""
        checks = _checks(grant, quotas)
        if checks:
            seen = [self._seen.get(counter) or Count() for counter in checks]
            if refusal := _refusal(checks, seen, self._clock()):
                raise refusal
        allowance = QuotaReservation(self._loans_for(grant, quotas))
        try:
            await allowance.expect("upload", upload_size or 0)
            await allowance.expect("download", 1)
            if checks:
                await self._count(checks)
        except BaseException:
            allowance.close()
            raise
        return allowance

    async def run(self) -> None:
        """Until cancelled, give back unused bytes and drop what is no longer needed."""
        ticks = 0
        while True:
            await asyncio.sleep(_TICK)
            ticks += 1
            await asyncio.gather(*(loan.give_back() for loan in self._loans.values() if loan.stale))
            self._loans = {
                key: loan
                for key, loan in self._loans.items()
                if loan.users or not (loan.settled and loan.stale)
            }
            if ticks % _TICKS_TO_FORGET == 0:
                self._seen.clear()
            if ticks % _TICKS_TO_SWEEP == 0:
                await self.sweep()

    async def sweep(self) -> None:
        """Drop the counts of grants that have ended for good."""
        with suppress(StoreError):
            while await self._database.transaction(lambda db: db.execute(_SWEEP).rowcount):
                pass

    async def close(self) -> None:
        await asyncio.gather(*(loan.give_back() for loan in self._loans.values()))

    async def _count(self, checks: _Checks) -> None:
        def apply(counts: list[Count]) -> tuple[Denial | None, list[Count]]:
            now = self._clock()
            if (refusal := _refusal(checks, counts, now)) is None:
                for check, count in zip(checks.values(), counts, strict=True):
                    check.add(count, now)
            return refusal, [replace(count) for count in counts]

        refusal, counts = await self._counters.change(list(checks), apply)
        self._seen.update(zip(checks, counts, strict=True))
        if refusal is not None:
            raise refusal

    def _loans_for(
        self, grant: Grant, quotas: Sequence[Quota]
    ) -> dict[Direction, dict[QuotaLease, Quota]]:
        loans: dict[Direction, dict[QuotaLease, Quota]] = {}
        for quota in quotas:
            totals: dict[Direction, int | None] = {
                "upload": quota.upload,
                "download": quota.download,
            }
            for direction, total in totals.items():
                if total is not None:
                    key = (Counter.of(grant, quota, direction), total)
                    if key not in self._loans:
                        self._loans[key] = QuotaLease(self._counters, *key, self._clock)
                    loans.setdefault(direction, {})[self._loans[key]] = quota
        return loans


def _checks(grant: Grant, quotas: Sequence[Quota]) -> _Checks:
    checks: _Checks = {}
    for quota in quotas:
        if quota.requests is not None:
            checks[Counter.of(grant, quota, "requests")] = _Total(quota, quota.requests)
        if quota.rate is not None:
            checks[Counter.of(grant, quota, "rate")] = _Rate(quota, *quota.rate)
    return checks


def _refusal(checks: _Checks, counts: list[Count], now: float) -> Denial | None:
    """The one that lasts longest, so that Retry-After is true of all the quotas together."""
    refusals = (c.refusal(count, now) for c, count in zip(checks.values(), counts, strict=True))
    return max(filter(None, refusals), key=lambda r: r.retry_after or float("inf"), default=None)


def _requests(count: int) -> str:
    return "1 request" if count == 1 else f"{count} requests"
