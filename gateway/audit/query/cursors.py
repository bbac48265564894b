"""A reader's place in the audit log, as text that it can keep."""

import re
import zlib
from dataclasses import dataclass

from gateway.storage.feed import START, Feed, Mark

_HASH_SIZE = 8
_FORM = re.compile(r"(c1-([0-9]{1,18})-([0-9]{1,18})-([0-9a-f]{16}|))-([0-9a-f]{8})")


class CursorError(ValueError):
    """The text is no cursor, or not one of this log."""


class PrunedError(CursorError):
    """Events after the cursor may be gone."""


@dataclass(frozen=True, slots=True)
class Cursor:
    read: Mark = START
    """The last event that was read."""
    swept: int = 0
    """No request that was decided up to this position is still waited for."""

    def __str__(self) -> str:
        text = f"c1-{self.read.position}-{self.swept}-{self.read.hash[:_HASH_SIZE].hex()}"
        return f"{text}-{_check(text)}"

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        parts = _FORM.fullmatch(text.strip().lower())
        if not parts or parts[5] != _check(parts[1]):
            raise CursorError(
                f"{text[:80]!r} is not a cursor. Give one whole, as the gateway wrote it."
            )
        return cls(Mark(int(parts[2]), bytes.fromhex(parts[4])), int(parts[3]))

    def check(self, feed: Feed, *, past_gaps: bool = False) -> bool:
        """Raises CursorError unless the log goes on from here. Returns whether it passed a gap."""
        if self.read == START:
            return False
        position, digest = self.read
        found, oldest = feed.last(position), feed.next(0)
        # Pruning removes the start of a log, so a hole anywhere else is not its work.
        pruned = found == START and oldest is not None
        same = found.position == position and found.hash.startswith(digest)
        if not (same or pruned):
            raise CursorError(
                "the cursor is from another audit log, or this one was restored from a backup."
            )
        gap = oldest is not None and oldest.position > self.swept + 1
        if gap and not past_gaps:
            raise PrunedError("the log has been pruned past the cursor, or is another one.")
        return gap


def _check(text: str) -> str:
    """A cursor with a typo in it would otherwise be a cursor too."""
    return f"{zlib.crc32(text.encode()):08x}"
