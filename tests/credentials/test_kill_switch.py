import asyncio
from contextlib import asynccontextmanager

import pytest

from gateway.core.errors import Denial, Reason
from gateway.credentials.kill_switch import KillSwitch


class Stalling:
    """As on a disk that stops answering."""

    def __init__(self, real):
        self._real = real
        self.transaction, self.close = real.transaction, real.close
        self.answering = asyncio.Event()
        self.answering.set()

    async def read(self, work):
        await self.answering.wait()
        return await self._real.read(work)


@asynccontextmanager
async def opened(stored):
    database = Stalling(stored.open(timeout=60))
    try:
        async with asyncio.timeout(60):
            yield database
    finally:
        await database.close()


def reason(switches):
    try:
        switches.check("api")
    except Denial as denial:
        return denial.reason
    return Reason.ALLOWED


def test_a_process_that_was_suspended_reads_again_before_it_allows(database):
    async def scenario():
        async with opened(database) as db:
            now = 0.0
            switches = KillSwitch(db, lambda: now)
            await switches.read()
            await db.transaction(lambda tx: KillSwitch(db).disable(tx, "api", "someone"))
            now = 60.0
            with pytest.raises(Denial, match="has disabled"):
                await switches.confirm("api")

    asyncio.run(scenario())


def test_a_database_that_hangs_denies_until_it_answers_again(database):
    async def scenario():
        async with opened(database) as db:
            switches, told = KillSwitch(db), asyncio.Queue()
            await switches.read()
            db.answering.clear()
            watch = asyncio.create_task(switches.watch(lambda: told.put_nowait(reason(switches))))
            assert await told.get() is Reason.STORE_UNAVAILABLE
            db.answering.set()
            assert await told.get() is Reason.ALLOWED
            watch.cancel()

    asyncio.run(scenario())


def test_switches_that_were_never_read_allow_nothing(database):
    async def scenario():
        async with opened(database) as db:
            db.answering.clear()
            with pytest.raises(Denial, match="cannot tell"):
                await KillSwitch(db).confirm("api")

    asyncio.run(scenario())
