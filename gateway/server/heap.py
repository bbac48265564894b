"""Gives the memory of past requests back to the system, once a process has fallen idle.

glibc returns only the top of its heap, so one block in use keeps all that was freed below it. And
the collector runs only as objects are made, so the last connections' cycles would stay.
"""

import gc
import logging
import mmap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gateway.core.logs import event

IDLE_CHECKS = 6
MIN_GROWTH = 4 * 1024 * 1024
"""With less growth than this, the next request would only have to fault the pages in again."""


def resident_bytes(statm: Path = Path("/proc/self/statm")) -> int:
    """Bytes that no file backs, or 0 where there is no /proc, as on macOS."""
    try:
        _, resident, shared, *_ = statm.read_bytes().split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE


def _trim() -> None:
    with suppress(ImportError, OSError, AttributeError):  # musl has no malloc_trim.
        import ctypes

        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


class Heap:
    def __init__(
        self, resident: Callable[[], int] = resident_bytes, trim: Callable[[], None] = _trim
    ) -> None:
        self._resident = resident
        self._trim = trim
        self._ended = 0
        self._idle = IDLE_CHECKS
        self._level = self._resident()

    def check(self, open_requests: int, ended_requests: int) -> None:
        """To be called at a steady pace. It acts once in a quiet spell, and never under load."""
        if open_requests or ended_requests != self._ended:
            self._ended, self._idle = ended_requests, 0
            return
        self._idle += 1
        if self._idle == IDLE_CHECKS and self._resident() > self._level + MIN_GROWTH:
            gc.collect(1)  # The oldest generation holds every grant, and takes long to walk.
            self._trim()
            self._level = self._resident()
            event(logging.DEBUG, "memory_returned", kept_bytes=self._level)
