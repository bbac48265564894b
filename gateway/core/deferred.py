"""Slow work that is done once, off the event loop, for whoever first needs its result."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Deferred[T]:
    """After a failure the next caller starts it again. A cancelled caller does not stop it."""

    def __init__(self, make: Callable[[], T], thread_name: str) -> None:
        self._make = make
        self._thread_name = thread_name
        self._made: Future[T] | None = None

    async def result(self) -> T:
        if self._made is None or (self._made.done() and self._made.exception()):
            # A thread of its own: a sandbox can fill the loop's shared ones with slow lookups.
            thread = ThreadPoolExecutor(1, self._thread_name)
            self._made = thread.submit(self._make)
            thread.shutdown(wait=False)
        if self._made.done():
            return self._made.result()
        return await asyncio.shield(asyncio.wrap_future(self._made))
