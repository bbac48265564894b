"""What the readers of each kind of body share, and the simplest of them."""

from collections.abc import Iterator

from gateway.core.errors import Denial, Reason
from gateway.credentials.scrub.masker import Masker

STEP = 256 * 1024
"""About the most that is scanned before the caller gets a turn."""

TURN = b""
"""An empty piece, at which the caller lets the event loop serve others."""
STEPS_PER_TURN = 256
"""A step is a search or a match. It takes up to some 20 microseconds, however few its bytes."""


class BodyScrubber:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._steps_left = STEPS_PER_TURN

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Each TURN that falls due, and then what can be passed on now, if there is any."""
        cleared = []
        for piece in self._steps(data):
            if piece:
                cleared.append(piece)
            self._steps_left -= 1
            if not self._steps_left:
                self._steps_left = STEPS_PER_TURN
                yield TURN
        if cleared:
            yield b"".join(cleared)

    def pause(self) -> bytes:
        """What must not wait, now that all that a stream has sent so far has been fed."""
        return b""

    def finish(self) -> bytes:
        """The rest."""
        return self._masker.feed(b"", release=True)

    def _steps(self, data: bytes) -> Iterator[bytes]:
        """What each step clears, which may be nothing."""
        raise NotImplementedError


class PlainBody(BodyScrubber):
    def _steps(self, data: bytes) -> Iterator[bytes]:
        return self._masker.steps(data)


def pieces(data: bytes, size: int) -> Iterator[bytes]:
    for start in range(0, len(data), size):
        yield data[start : start + size]


def unreadable(why: str) -> Denial:
    return Denial(Reason.UPSTREAM_UNREADABLE, f"the response cannot be checked for secrets: {why}")
