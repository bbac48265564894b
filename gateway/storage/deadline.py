"""A time limit on the reads that one thread makes. A thread cannot be cancelled, so the
database has to be told when to give up."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gateway.storage.errors import StoreError

# Each look at the clock takes the interpreter's lock from the event loop, so it must be seldom.
_SQLITE_STEPS = 200_000

_end: ContextVar[float | None] = ContextVar("end", default=None)


class TooSlow(StoreError):
    def __init__(self) -> None:
        super().__init__("the read passed its time limit.")


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Reads in the block raise TooSlow once this time is over."""
    end = time.monotonic() + seconds
    before = _end.set(end)
    try:
        yield
    except StoreError:
        if time.monotonic() >= end:
            raise TooSlow from None
        raise
    finally:
        _end.reset(before)


def milliseconds_left() -> int | None:
    """None if there is no limit. Raises TooSlow if it has passed."""
    if (end := _end.get()) is None:
        return None
    if (left := end - time.monotonic()) <= 0:
        raise TooSlow
    return math.ceil(left * 1000)


def watch(db: sqlite3.Connection) -> None:
    """Have the limit, if there is one, interrupt this connection's statements."""
    if milliseconds_left() is not None and (end := _end.get()) is not None:
        db.set_progress_handler(lambda: time.monotonic() >= end, _SQLITE_STEPS)
