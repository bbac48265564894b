"""Ids for requests, grants and writers."""

import os
import time


def new_id() -> str:
    """32 hex digits: the microsecond, so that an index grows at its end, and 72 random bits."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(9).hex()}"
