"""Takes a SOCKS5 client as far as its target, and finds its grant on the way."""

from collections.abc import Callable

from gateway.core.errors import Denial, Reason
from gateway.core.http import socks
from gateway.core.http.canonical import Tunnel
from gateway.proxy.downstream.authenticator import Authenticator
from gateway.proxy.downstream.connection import DownstreamConnection
from gateway.proxy.downstream.tunnel import record_attempt
from gateway.proxy.transport import Transport

_LINGER = 1.0
_ONLY_CONNECT = "SOCKS BIND and UDP ASSOCIATE are not offered; only CONNECT is"
_NO_METHOD = "the SOCKS client must offer a user name and password, or no authentication"


async def negotiate(
    connection: DownstreamConnection, authenticator: Authenticator
) -> tuple[str, int] | None:
    """The target, which is not answered yet, or None if the client was refused or has left."""
    transport = connection.transport
    tunnel = Tunnel("tcp", "", 0)
    refusal = socks.choice(socks.NO_METHOD)
    try:
        methods = await _read(transport, socks.read_methods)
        # Clients that have a password offer to go without it too.
        if socks.PASSWORD in methods:
            transport.write(socks.choice(socks.PASSWORD))
            refusal = socks.LOGIN_REFUSED
            await _authenticate(
                connection, authenticator, await _read(transport, socks.read_password) or None
            )
            transport.write(socks.LOGIN_ACCEPTED)
        elif socks.NO_AUTHENTICATION in methods:
            await _authenticate(connection, authenticator, None)
            transport.write(socks.choice(socks.NO_AUTHENTICATION))
        else:
            raise socks.Malformed(_NO_METHOD)
        refusal = b""
        target = await _read(transport, socks.read_target)
        if target.command == socks.CONNECT:
            return target.host, target.port
        tunnel = Tunnel("tcp", target.host, target.port)
        raise socks.Malformed(_ONLY_CONNECT, socks.ReplyCode.COMMAND_NOT_SUPPORTED)
    except socks.Malformed as error:
        fault = Denial(Reason.MALFORMED_REQUEST, str(error))
        refusal = refusal or error.reply.message
    except Denial as denial:
        fault = denial
    except TimeoutError:
        fault = Denial(Reason.REQUEST_TIMEOUT, "the SOCKS handshake was not finished in time")
        refusal = b""
    except OSError:
        return None
    await record_attempt(connection, tunnel, fault)
    transport.write(refusal)
    await connection.linger(_LINGER)
    return None


async def _authenticate(
    connection: DownstreamConnection, authenticator: Authenticator, token: bytes | None
) -> None:
    try:
        await authenticator.authenticate(connection, token)
    except Denial as denial:
        if not authenticator.may_be_told(connection):
            raise
        connection.fault = denial  # A refused login would read as a wrong token.


async def _read[T](transport: Transport, reader: Callable[[bytes], tuple[T, bytes] | None]) -> T:
    data = b""
    while (found := reader(data)) is None:
        if not (more := await transport.read()):
            raise ConnectionResetError
        data += more
    transport.unread(found[1])
    return found[0]
