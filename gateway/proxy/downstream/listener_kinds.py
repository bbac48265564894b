"""The kinds of listener besides the proxy's own. Light to import, since flags are made of them.

One more kind is one more class here, and a flag in `cli/entrance_options.py`. Binding, workers, the
drain, the limit on connections and the `ready` line then come of themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from gateway.core.http.hosts import join_authority

if TYPE_CHECKING:
    from gateway.proxy.downstream.connection import DownstreamConnection
    from gateway.proxy.downstream.protocol_detector import ProtocolDetector

BACKLOG = 4096
"""For binding a socket, and again for asyncio, which calls `listen` anew on adopting it."""

type Answer = Callable[[bytes], bytes | None]


class ListenerKind:
    flag: ClassVar[str]
    risk: ClassVar[str] = "use what the policy allows, with its credentials"
    """What a stranger could do, for the warning about an address that is not loopback."""

    async def serve(self, detector: "ProtocolDetector", connection: "DownstreamConnection") -> None:
        """Take one connection to its end."""
        raise NotImplementedError

    def datagrams(self) -> Answer | None:
        """What answers UDP on the same port, if anything does."""
        return None

    def describe(self, address: str) -> str:
        return address


@dataclass(frozen=True)
class TransparentListener(ListenerKind):
    flag = "--transparent-listen"

    async def serve(self, detector: "ProtocolDetector", connection: "DownstreamConnection") -> None:
        await detector.serve_by_name(connection, connection.transport.original_port())


@dataclass(frozen=True)
class PortForward(ListenerKind):
    flag = "--forward"
    host: str
    port: int

    async def serve(self, detector: "ProtocolDetector", connection: "DownstreamConnection") -> None:
        await detector.serve_tcp(connection, self.host, self.port)

    def describe(self, address: str) -> str:
        return f"{address}={join_authority(self.host, self.port)}"


@dataclass(frozen=True)
class ForwardedListener(ListenerKind):
    flag = "--forwarded-listen"
    risk = "try tokens, which travel unencrypted without --tls-cert"

    async def serve(self, detector: "ProtocolDetector", connection: "DownstreamConnection") -> None:
        from gateway.proxy.downstream.forwarded import serve_forwarded

        if await detector.secure(connection):
            await serve_forwarded(connection, detector.authenticator)


@dataclass(frozen=True)
class DnsListener(ListenerKind):
    flag = "--dns-listen"
    risk = "get false answers to DNS queries"

    async def serve(self, detector: "ProtocolDetector", connection: "DownstreamConnection") -> None:
        from gateway.proxy.downstream.dns import serve_stream

        await serve_stream(connection)

    def datagrams(self) -> Answer:
        from gateway.proxy.downstream.dns import answer

        return answer
