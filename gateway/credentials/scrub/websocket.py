"""A server's WebSocket frames (RFC 6455, 5). The end of each message is a release.

A message that came as one frame leaves as one. A fragmented one may be cut at other places
(5.4 allows it), so that a ping between two fragments never waits for held bytes.
"""

from collections.abc import Iterator

from wsproto.frame_protocol import Frame, FrameDecoder, Opcode, ParseFailed

from gateway.credentials.scrub.body import BodyScrubber, unreadable
from gateway.credentials.scrub.masker import Masker


class WebSocketBody(BodyScrubber):
    def __init__(self, masker: Masker) -> None:
        super().__init__(masker)
        self._decoder = FrameDecoder(client=True)
        self._in_message = False
        self._opcode = Opcode.CONTINUATION  # Of the next data frame that leaves.
        self._in_last_frame = False  # Its header has left, and its payload follows as it clears.

    def _steps(self, data: bytes) -> Iterator[bytes]:
        self._decoder.receive_bytes(data)
        while (frame := self._next()) is not None:
            assert isinstance(frame.payload, bytes)
            if frame.opcode.iscontrol():
                payload = self._masker.whole(frame.payload)
                yield _header(frame.opcode, len(payload), final=True) + payload
            else:
                yield from self._data(frame, frame.payload)

    def finish(self) -> bytes:
        return b""  # What is held belongs to a message that never ended.

    def _next(self) -> Frame | None:
        try:
            return self._decoder.process_buffer()
        except ParseFailed:
            raise unreadable("a WebSocket frame is compressed or malformed") from None

    def _data(self, frame: Frame, payload: bytes) -> Iterator[bytes]:
        if self._in_message != (frame.opcode is Opcode.CONTINUATION):
            raise unreadable("WebSocket fragments are out of order")
        if not self._in_message:
            self._in_message, self._opcode = True, frame.opcode

        if not frame.message_finished:
            for cleared in self._masker.steps(payload):
                yield self._open(len(cleared), final=False) + cleared if cleared else b""
            return

        if not self._in_last_frame:
            unfinished = self._decoder.header
            length = len(payload) if unfinished is None else unfinished.payload_len
            yield self._open(self._masker.held + length, final=True)
        self._in_message = self._in_last_frame = not frame.frame_finished
        yield from self._masker.steps(payload, release=frame.frame_finished)

    def _open(self, length: int, *, final: bool) -> bytes:
        opcode, self._opcode = self._opcode, Opcode.CONTINUATION
        return _header(opcode, length, final=final)


def _header(opcode: Opcode, length: int, *, final: bool) -> bytes:
    first = opcode | (0x80 if final else 0)
    if length < 126:
        return bytes((first, length))
    if length < 1 << 16:
        return bytes((first, 126)) + length.to_bytes(2)
    return bytes((first, 127)) + length.to_bytes(8)
