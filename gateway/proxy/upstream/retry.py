"""Sends a request again when a pooled connection closed under it, if that can do no harm."""

import asyncio
from collections.abc import Awaitable, Callable

from gateway.core.values import BodyPart, ResponsePart
from gateway.proxy.interfaces import Upstream
from gateway.proxy.upstream.connection import Unanswered

_LARGEST_KEPT_BODY = 64 * 1024
_MOST_RETRIES = 3


class RetryingUpstream:
    def __init__(self, first: Upstream, idempotent: bool, again: Callable[[], Awaitable[Upstream]]):
        self.address = first.address
        self._upstream: Upstream = first
        self._closed = False
        self._idempotent = idempotent
        self._again = again
        self._retries = 0
        self._kept: list[BodyPart] | None = []
        self._kept_size = 0
        self._sending = asyncio.Lock()

    async def send(self, part: BodyPart) -> None:
        async with self._sending:
            if self._kept is not None:
                self._kept.append(part)
                self._kept_size += len(part) if isinstance(part, bytes) else 0
                if self._kept_size > _LARGEST_KEPT_BODY:
                    self._kept = None
            await self._upstream.send(part)

    async def read(self) -> ResponsePart:
        while True:
            try:
                part = await self._upstream.read()
            except Unanswered as failure:
                await self._retry(failure)
            else:
                self._kept = None
                return part

    def half_close(self) -> None:
        self._upstream.half_close()

    async def wait_closed(self) -> None:
        await self._upstream.wait_closed()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._upstream.close()

    async def _retry(self, failure: Unanswered) -> None:
        harmless = failure.unprocessed or (failure.stale and self._idempotent)
        if not harmless or self._retries == _MOST_RETRIES:
            raise failure
        self._retries += 1
        self.close()
        async with self._sending:
            if self._kept is None:
                raise failure
            self._upstream = await self._again()
            self._closed = False
            self.address = self._upstream.address
            for part in self._kept:
                await self._upstream.send(part)
