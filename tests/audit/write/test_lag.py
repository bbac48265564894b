import asyncio

from tests.audit.kit import decide, locked, recording, until


def test_lag_is_the_wait_of_the_oldest_event_not_yet_committed(tmp_path):
    path = tmp_path / "gateway.db"

    async def run():
        async with recording(path, timeout=60) as recorder:
            assert recorder.lag == 0
            with locked(path):
                request = asyncio.create_task(decide(recorder))
                await until(lambda: recorder.lag > 0.02)
            await request
            assert recorder.lag == 0
            with locked(path):
                recorder.change("policy_loaded", actor="file")
                await until(lambda: recorder.lag > 0.02)
            await until(lambda: recorder.lag == 0)

    asyncio.run(run())
