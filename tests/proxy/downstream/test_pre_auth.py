"""The bounds on clients that have not authenticated."""

import asyncio
import ssl
from contextlib import suppress

import pytest

from gateway.core.errors import Denial, Reason
from gateway.core.http.addresses import origin
from gateway.core.values import Limits
from gateway.grants.principal import Principal
from gateway.proxy.downstream.authenticator import Authenticator
from gateway.proxy.downstream.connection import DownstreamConnection
from gateway.proxy.downstream.pre_auth import PreAuthLimiter
from gateway.proxy.transport import Transport

MIB = 1024 * 1024


class FakeSocket(asyncio.Transport):
    def __init__(self, transport):
        super().__init__()
        self.abort = lambda: transport.connection_lost(None)

    def _nothing(self, *_):
        pass

    set_write_buffer_limits = pause_reading = is_closing = write = _nothing


def transport():
    made = Transport()
    made.connection_made(FakeSocket(made))
    return made


def connect(pre_auth, address, data=b""):
    pre_auth.enter(made := transport(), address)
    made.data_received(data)
    return made


def test_one_machines_addresses_count_as_one():
    assert origin("2001:db8::1") == origin("2001:db8::ffff:2") != origin("2001:db8:0:1::1")
    assert origin("::ffff:192.0.2.1") == origin("192.0.2.1") != origin("::ffff:192.0.2.2")


@pytest.mark.parametrize(
    ("head", "most"), [(b"a" * 100_000, 10), (b"a:b\n" * 1000, 4)], ids=["long", "tiny fields"]
)
def test_heads_are_summed_and_the_heaviest_address_pays(head, most):
    async def run():
        pre_auth = PreAuthLimiter(Limits(pre_auth_memory=MIB))
        other = connect(pre_auth, "192.0.2.1", b"CONNECT")
        light = connect(pre_auth, "2001:db8::1", b"CONNECT")
        flood = [connect(pre_auth, f"2001:db8::{n}", head) for n in range(50)]
        assert 0 < sum(not each.lost for each in flood) <= most
        assert (other.lost, light.lost) == (False, False)
        with pytest.raises(ConnectionResetError):
            await flood[0].read()

    asyncio.run(run())


@pytest.mark.parametrize("addresses", [1, 50])
def test_a_flood_cannot_shelter_by_being_a_little_lighter_than_a_newcomer(addresses):
    async def run():
        pre_auth = PreAuthLimiter(Limits(pre_auth_memory=MIB))
        for n in range(50):
            connect(pre_auth, f"192.0.2.{n % addresses}", bytes(50_000))
        assert not connect(pre_auth, "192.0.2.0", bytes(90_000)).lost

    asyncio.run(run())


def test_tls_handshakes_are_summed():
    async def run():
        pre_auth, context = (
            PreAuthLimiter(Limits(pre_auth_memory=MIB)),
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        )
        flood = [connect(pre_auth, "192.0.2.1") for _ in range(50)]
        handshakes = [asyncio.create_task(each.start_tls(context, None)) for each in flood]
        await asyncio.sleep(0)
        assert not any(each.lost for each in flood)
        for each in flood:
            each.data_received(b"\x16")
        await asyncio.sleep(0)
        assert sum(each.handshaking and not each.lost for each in flood) <= 4
        for each in flood:
            each.abort()
        await asyncio.gather(*handshakes, return_exceptions=True)

    asyncio.run(run())


def test_those_who_leave_give_their_room_back():
    async def run():
        pre_auth = PreAuthLimiter(Limits(pre_auth_memory=MIB, connections=2))
        for _ in range(50):
            pre_auth.leave(authenticated := connect(pre_auth, "192.0.2.1", bytes(100_000)))
            authenticated.data_received(bytes(2 * MIB))
            assert not authenticated.lost

    asyncio.run(run())


class Tokens:
    """Counts as one read what is asked within one turn of the loop, as the registry does."""

    def __init__(self):
        self.grant, self.unauthenticated = (object.__new__(Principal) for _ in range(2))
        for each in (self.grant, self.unauthenticated):
            each.connections, each.closers = 0, None
        self.reads, self._reading = 0, False

    async def identify(self, credentials):
        self.reads += not self._reading
        self._reading = True
        await asyncio.sleep(0)
        self._reading = False
        if not credentials.token.startswith(b"good"):
            raise Denial(Reason.UNAUTHENTICATED, "unknown")
        return self.grant


def test_wrong_tokens_are_looked_up_together_and_keep_no_grant_out():
    async def run():
        tokens = Tokens()
        # The whole flood falls within one second.
        authenticator = Authenticator(tokens.unauthenticated, tokens, Limits(), lambda: 0.0)

        async def authenticate(token):
            authenticator.enter(
                connection := DownstreamConnection(
                    transport(), "192.0.2.1", Limits(), tokens.unauthenticated, None, None
                )
            )
            with suppress(Denial):
                await authenticator.authenticate(connection, token)
            return connection.principal is tokens.grant

        assert await authenticate(b"good")
        await asyncio.gather(*[authenticate(b"wrong") for _ in range(20)])
        tokens.reads, flood = 0, []
        for n in range(100):
            flood.append(asyncio.create_task(authenticate(b"wrong %d" % n)))
            for _ in range(3):
                await asyncio.sleep(0)
        known, new = (
            asyncio.create_task(authenticate(b"good")),
            asyncio.create_task(authenticate(b"good too")),
        )
        assert await known
        assert await new
        assert not any(await asyncio.gather(*flood))
        assert tokens.reads < 20

    asyncio.run(run())
