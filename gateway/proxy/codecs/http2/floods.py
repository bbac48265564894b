"""What one HTTP/2 peer may cost: frames that carry nothing, a turn of the loop, and a head."""

import re
from collections.abc import Callable
from time import monotonic

from h2.exceptions import DenialOfServiceError
from hyperframe.frame import DataFrame, Frame, HeadersFrame, RstStreamFrame, SettingsFrame

from gateway.core.rate_limit import TokenBucket
from gateway.core.values import Headers
from gateway.proxy.codecs.http2.bulk import JoiningBuffer

_AT_FIRST = 2000
_A_SECOND = 200
_MOST_SAVED = 200_000
_FRAMES_A_TURN = 128
_FRAME_HEADER = 9
# Twice HPACK's table. An honest head names each entry in it once.
_FREE_EXPANSION = 8192
# RFC 7541, 4.2 has use for two changes of the table's size. More are work that no limit counts.
_THREE_RESIZES = re.compile(rb"(?:[\x20-\x3e]|\x3f[\x80-\xff]{0,8}[\x00-\x7f]){3}")


class FrameBudget:
    """For frames that move no request on (RFC 9113, 10.5). Time and real traffic add to it."""

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._bucket = TokenBucket(_AT_FIRST, _A_SECOND)

    def note_sent(self, size: int = 0) -> None:
        """A peer may answer each frame with two WINDOW_UPDATEs, a PING and a reset."""
        if self._bucket.tokens < _MOST_SAVED:
            self._bucket.tokens += 8 + size // 512

    def note_received(self, frame: Frame) -> None:
        if isinstance(frame, DataFrame):
            if frame.data:
                self._bucket.tokens += self._bucket.tokens < _AT_FIRST
            elif "END_STREAM" not in frame.flags:
                self.spend(1)
        elif isinstance(frame, SettingsFrame):
            self.spend(1 + frame.body_len // 6)
        elif not isinstance(frame, HeadersFrame):
            # Streams that are reset at once never count as open (CVE-2023-44487).
            self.spend(2 if isinstance(frame, RstStreamFrame) else 1)

    def spend(self, cost: int) -> None:
        if cost and not self._bucket.take(self._clock(), cost):
            raise DenialOfServiceError("too many frames that carry no request or data")


def expansion(block: bytes, fields: Headers) -> int:
    """What a head costs, in frames, for being far larger than its bytes on the wire."""
    size = sum([len(name) + len(value) + 32 for name, value in fields])
    return max(0, size - 2 * len(block) - _FREE_EXPANSION) // 128


class Frames(JoiningBuffer):
    """Gives a turn's worth of frames at a time, and refuses what is too large before it is held.

    h2 checks a frame's length only once all of it has come, and that may be 16 MiB.
    """

    def __init__(self, *, server: bool, largest_head: int) -> None:
        super().__init__(server)
        self._largest_head = largest_head
        self.turn_left = _FRAMES_A_TURN
        self.heads = 0

    @property
    def is_mid_head(self) -> bool:
        start = self._data[3:4] if self.turn_left > 0 else b""
        return bool(self._headers_buffer) or start == bytes([HeadersFrame.type])

    def __iter__(self) -> "Frames":
        self.turn_left = _FRAMES_A_TURN
        return self

    def __next__(self) -> Frame:
        if len(self._data) < _FRAME_HEADER or (self.turn_left <= 0 and not self._headers_buffer):
            raise StopIteration
        length = int.from_bytes(self._data[:3])
        self._validate_frame_length(length)
        held = self._headers_buffer
        if held and length + sum([part.body_len for part in held]) > self._largest_head:
            raise DenialOfServiceError("the headers are too large")
        return super().__next__()

    def _update_header_buffer(self, f: Frame | None) -> Frame | None:
        self.turn_left -= 1
        whole = super()._update_header_buffer(f)
        if isinstance(whole, HeadersFrame):
            self.heads += 1
            self.turn_left -= len(whole.data) // 128
            if _THREE_RESIZES.match(whole.data):
                raise DenialOfServiceError("the header table is resized too often")
        return whole
