"""A client that passes everything on to another, for those that change only a part."""

from collections.abc import Callable

from gateway.core.formats.body import Body
from gateway.core.values import BodyPart, Denial, ResponsePart
from gateway.proxy.interfaces import Downstream


class DownstreamWrapper:
    def __init__(self, client: Downstream) -> None:
        self.raw = client.raw
        self.address = client.address
        self.has_body = client.has_body
        self._client = client

    def watch(self, gone: Callable[[], None]) -> None:
        self._client.watch(gone)

    def on_half_close(self, callback: Callable[[], None]) -> None:
        self._client.on_half_close(callback)

    async def read(self) -> BodyPart:
        return await self._client.read()

    async def send(self, part: ResponsePart) -> None:
        await self._client.send(part)

    async def deny(self, denial: Denial, request_id: str, body: Body | None) -> None:
        await self._client.deny(denial, request_id, body)

    def reset(self, *, flush: bool) -> None:
        self._client.reset(flush=flush)
