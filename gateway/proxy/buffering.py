"""Holds as much of a request's body as a rule has to read, and then gives it out again."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from gateway.core.errors import Denial, Reason
from gateway.core.formats.body import Body
from gateway.core.formats.denials import ignores_early_response
from gateway.core.http import fields
from gateway.core.values import BodyPart, End, Limits, Request, ResponseHead, ResponsePart
from gateway.proxy.interfaces import Downstream, DownstreamWrapper
from gateway.proxy.tenant_resources import TenantResources

_PIECE = 256 * 1024
_EAGER_READS = 4
_PAUSE = 0.05
_CONTINUE = ResponseHead(100, b"Continue", has_body=False)


class BufferedDownstream(DownstreamWrapper):
    """Stands in for a client, whose body then starts again from its first byte."""

    def __init__(
        self, downstream: Downstream, request: Request, tenant: TenantResources, limits: Limits
    ) -> None:
        super().__init__(downstream)
        self._request = request
        self._tenant = tenant
        self._limits = limits
        self._data = b""
        self._given = 0
        self._taken = 0
        self._end: End | None = None if downstream.has_body else End()
        self._reads = 0
        self._continued = False

    async def hold(self, *, whole: bool, on_progress: Callable[[], None]) -> Body:
        """Read on, to the end or by whatever has come."""
        if self._end is not None:
            raise RuntimeError("a rule asked for more of a body that is complete")
        if whole and (fields.content_length(self._request.headers) or 0) > self._limits.held_body:
            raise self._too_large()
        if not self._reads and b"100-continue" in fields.tokens(self._request.headers, b"expect"):
            await self._downstream.send(_CONTINUE)
            self._continued = True
        self._reads += 1
        if self._reads > _EAGER_READS:  # Each look reads all again, so a trickle must not buy many.
            await asyncio.sleep(_PAUSE)
        data = bytearray(self._data)
        while True:
            part = await self._downstream.read()
            on_progress()
            if isinstance(part, End):
                self._end = part
                break
            if len(data) + len(part) > self._limits.held_body and (whole or data):
                raise self._too_large()
            self._reserve(len(part))
            data += part
            if not whole:
                break
        self._data = bytes(data)
        return Body(self._request, self._data, complete=self._end is not None, limits=self._limits)

    def replace(self, data: bytes) -> None:
        """Give out this body in place of the one that came, all of which has been read."""
        assert self._end is not None
        self._reserve(len(data))
        self._data, self._end, self.has_body = data, End(), True

    def release(self) -> None:
        self._tenant.release(self._taken)
        self._taken = 0

    async def read(self) -> BodyPart:
        if piece := self._data[self._given : self._given + _PIECE]:
            self._given += len(piece)
            return piece
        return self._end or await self._downstream.read()

    async def send(self, part: ResponsePart) -> None:
        if not (self._continued and isinstance(part, ResponseHead) and part.status == 100):
            await self._downstream.send(part)

    async def deny(self, denial: Denial, request_id: str, body: Body | None) -> None:
        if self._end is None and not self._given and ignores_early_response(self.raw):
            await self._discard_rest()
        await self._downstream.deny(denial, request_id, body)

    async def _discard_rest(self) -> None:
        with suppress(TimeoutError, Denial):
            async with asyncio.timeout(self._limits.idle_timeout):
                while self._end is None:
                    async with asyncio.timeout(self._limits.header_timeout):
                        if isinstance(part := await self._downstream.read(), End):
                            self._end = part

    def _reserve(self, size: int) -> None:
        if not self._tenant.hold(size):
            detail = "the gateway holds as many bodies as it can; try again shortly"
            raise Denial(Reason.OVERLOADED, detail)
        self._taken += size

    def _too_large(self) -> Denial:
        detail = (
            f"a rule has to read this body, and it is larger than {self._limits.held_body} bytes"
        )
        return Denial(Reason.BODY_TOO_LARGE, detail)
