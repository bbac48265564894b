import asyncio
import socket
import weakref

from gateway.proxy.transport import Transport


def test_deadline_does_not_keep_a_lost_connection_in_memory():
    async def run():
        ours, theirs = socket.socketpair()
        with theirs:
            wire = (await asyncio.get_running_loop().create_connection(Transport, sock=ours))[1]
            wire.abort()
            await wire.wait_lost()
        wire.set_deadline(30)
        kept = weakref.ref(wire)
        del wire
        await asyncio.sleep(0)
        assert kept() is None

    asyncio.run(run())
