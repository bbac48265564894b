"""The two sides of a request as the pipeline sees them, whatever protocol they speak."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from gateway.core.errors import Denial, Reason
from gateway.core.formats.body import Body
from gateway.core.http.canonical import RawRequest
from gateway.core.values import BodyPart, ResponsePart


class DownstreamClosed(Exception):
    """The sandbox closed or reset its side."""


def aborted(detail: str, rule: str | None = None) -> Denial:
    """For the record of a request that ended by itself before it was sent. It gets no answer."""
    return Denial(Reason.REQUEST_ABORTED, detail, rule, quiet=True)


class AddressDenial(Denial):
    """The address is for the audit log. The sandbox learns only what kind it is."""

    def __init__(self, address: str, detail: str) -> None:
        super().__init__(Reason.ADDRESS_NOT_PUBLIC, detail)
        self.address = address


class Downstream(Protocol):
    """The sandbox's side of one request or tunnel."""

    raw: RawRequest
    address: str
    has_body: bool

    def watch(self, gone: Callable[[], None]) -> None:
        """Call back when the sandbox leaves. Raises DownstreamClosed if it has left already."""

    def on_half_close(self, callback: Callable[[], None]) -> None:
        """Call back when the sandbox, with its request sent, closes only its sending side."""

    async def read(self) -> BodyPart:
        """The next part of the body or, after a 101, of the frames."""

    async def send(self, part: ResponsePart) -> None:
        """Waits while the sandbox is not reading."""

    async def deny(self, denial: Denial, request_id: str, body: Body | None) -> None:
        """Answer with a denial, in the form that what was read of the body asks for."""

    def reset(self, *, flush: bool) -> None:
        """Break off a response so that it cannot pass for a whole one."""


class DownstreamWrapper:
    """Passes everything on to another Downstream. A subclass changes only a part."""

    def __init__(self, downstream: Downstream) -> None:
        self.raw = downstream.raw
        self.address = downstream.address
        self.has_body = downstream.has_body
        self._downstream = downstream

    def watch(self, gone: Callable[[], None]) -> None:
        self._downstream.watch(gone)

    def on_half_close(self, callback: Callable[[], None]) -> None:
        self._downstream.on_half_close(callback)

    async def read(self) -> BodyPart:
        return await self._downstream.read()

    async def send(self, part: ResponsePart) -> None:
        await self._downstream.send(part)

    async def deny(self, denial: Denial, request_id: str, body: Body | None) -> None:
        await self._downstream.deny(denial, request_id, body)

    def reset(self, *, flush: bool) -> None:
        self._downstream.reset(flush=flush)


class Upstream(Protocol):
    """The other side of one request or tunnel. Its head has been sent."""

    address: str

    async def send(self, part: BodyPart) -> None:
        """Waits while the upstream is not reading. A dead one shows in `read`, not here."""

    async def read(self) -> ResponsePart:
        """Raises Denial if the upstream fails."""

    def half_close(self) -> None: ...

    async def wait_closed(self) -> None:
        """Returns when the upstream takes no more of the body."""

    def close(self) -> None:
        """Give the connection back if the exchange was whole, and break it off otherwise."""


@dataclass(frozen=True, slots=True)
class Destination:
    """Where a host was found. Nothing looks the name up a second time."""

    addresses: tuple[str, ...]
    port: int
    chosen_by_operator: bool = False
    """The operator chose it, so it may be any address but the gateway's own."""
