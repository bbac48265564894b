import asyncio
import socket
import weakref

from gateway.proxy.transport import Transport


def test_deadline_does_not_keep_a_lost_connection_in_memory():
    async def run():
        ours, theirs = socket.socketpair()
        with theirs:
            transport = (await asyncio.get_running_loop().create_connection(Transport, sock=ours))[
                1
            ]
            transport.abort()
            await transport.wait_lost()
        transport.set_deadline(30)
        kept = weakref.ref(transport)
        del transport
        await asyncio.sleep(0)
        assert kept() is None

    asyncio.run(run())
