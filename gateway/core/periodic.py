"""Background jobs that repeat."""

import asyncio
from collections.abc import Awaitable, Callable


async def every(seconds: float, job: Callable[[], Awaitable[None] | None]) -> None:
    """Until cancelled, waits so long and then does the job."""
    while True:
        await asyncio.sleep(seconds)
        if (running := job()) is not None:
            await running
