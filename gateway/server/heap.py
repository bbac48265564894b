"""Gives the memory of past requests back to the system, once a process has fallen idle.

glibc returns only the top of its heap, so one block in use keeps all that was freed below it. And
the collector runs only as objects are made, so the last connections' cycles would stay.
"""

import gc
import logging
import mmap
from contextlib import suppress
from pathlib import Path

from gateway.core.logs import event

QUIET_LOOKS = 6
WORTH_IT = 4 * 1024 * 1024
"""With less growth than this, the next request would only have to fault the pages in again."""

_STATM = Path("/proc/self/statm")


class Heap:
    def __init__(self) -> None:
        self._ended = 0
        self._quiet = QUIET_LOOKS
        self._level = _resident()

    def look(self, open_requests: int, ended_requests: int) -> None:
        """To be called at a steady pace. It acts once in a quiet spell, and never under load."""
        if open_requests or ended_requests != self._ended:
            self._ended, self._quiet = ended_requests, 0
            return
        self._quiet += 1
        if self._quiet == QUIET_LOOKS and _resident() > self._level + WORTH_IT:
            gc.collect(1)  # The oldest generation holds every grant, and takes long to walk.
            _trim()
            self._level = _resident()
            event(logging.DEBUG, "memory_returned", kept_bytes=self._level)


def _resident() -> int:
    """Bytes that no file backs, or 0 where there is no /proc, as on macOS."""
    try:
        _, resident, shared, *_ = _STATM.read_bytes().split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE


def _trim() -> None:
    with suppress(ImportError, OSError, AttributeError):  # musl has no malloc_trim.
        import ctypes

        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))
