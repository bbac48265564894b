"""Spaces out the answers around a GOAWAY to curl.

curl starts a transfer whenever one ends. Version 7.88 puts it on a new connection even if its
tunnel is not yet open, and fails. So one answer goes ahead, and the rest wait for that connection.
"""

import asyncio
from collections.abc import Callable

_SETTLING = 0.05
_CONNECTING = 0.3


class Stagger:
    def __init__(self, warn: Callable[[], None]) -> None:
        self._warn = warn
        self._first: int | None = None
        self._warned = asyncio.Event()
        self._over = asyncio.Event()
        asyncio.get_running_loop().call_later(_SETTLING, self._begin)

    async def wait_turn(self, stream: int) -> None:
        await self._warned.wait()
        if self._first is None:
            self._first = stream
            asyncio.get_running_loop().call_later(_CONNECTING, self._over.set)
        if stream != self._first:
            await self._over.wait()

    def _begin(self) -> None:
        self._warn()
        self._warned.set()
