"""Keeps a flood of wrong credentials from becoming a flood of database reads.

Credentials that come together are looked up together. So in a flood, those not known to be good
wait for the next tick, and a new grant is delayed but never refused for what others sent.
"""

import asyncio
from collections.abc import Callable
from time import monotonic

from cachetools import LRUCache

from gateway.core.rate_limit import TokenBucket
from gateway.grants.principal import ClientCredentials
from gateway.proxy.transport import Signal

_WRONG_A_SECOND = 10
_TICK = 0.1
_MOST_KNOWN = 20_000


class AuthFailureThrottle:
    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._known: LRUCache[int, None] = LRUCache(_MOST_KNOWN)
        self._wrong = TokenBucket(_WRONG_A_SECOND, _WRONG_A_SECOND, fill_interval=1)
        self._flood_until = float("-inf")
        self._tick = Signal()
        self._ticking = False

    async def wait(self, credentials: ClientCredentials) -> None:
        if self._clock() >= self._flood_until or _key(credentials) in self._known:
            return
        if not self._ticking:
            self._ticking = True
            asyncio.get_running_loop().call_later(_TICK, self._release)
        await self._tick.wait()

    def note_good(self, credentials: ClientCredentials) -> None:
        self._known[_key(credentials)] = None

    def note_wrong(self, credentials: ClientCredentials) -> None:
        if credentials.token is None and not credentials.names:
            return  # It cost no lookup, and git begins that way.
        self._known.pop(_key(credentials), None)
        now = self._clock()
        self._wrong.take(now)
        if self._wrong.tokens < 1:
            self._flood_until = now + 1

    def _release(self) -> None:
        self._ticking = False
        self._tick.fire()


def _key(credentials: ClientCredentials) -> int:
    """So that no token is kept. A collision would only spare a wait."""
    return hash((credentials.token, credentials.names))
