"""WebSocket frames (RFC 6455, 5) for a socket whose client's messages are read. No extensions."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wsproto.frame_protocol import Frame, FrameDecoder, FrameProtocol, Opcode, ParseFailed

from gateway.core.errors import Denial, Reason

_FRAGMENT = 256 * 1024


@dataclass(frozen=True, slots=True)
class Control:
    frame: bytes
    """Masked anew, for the server."""
    closes: bool


class Reassembler:
    """Joins a client's fragments into text messages of at most `largest` bytes.

    It calls `hold` for the bytes that it keeps, and `release` for those that it drops or gives out.
    """

    def __init__(
        self, largest: int, hold: Callable[[int], bool], release: Callable[[int], None]
    ) -> None:
        self._largest = largest
        self._hold = hold
        self._release = release
        self._reader = FrameProtocol(client=False, extensions=[])
        self._data = bytearray()
        self._refused = False
        self._closed = False

    def __del__(self) -> None:
        _discard(self._reader)

    def feed(self, data: bytes) -> Iterator[bytes | Denial | Control | None]:
        """For each frame: the message that it ends, a refusal, a control frame, or None.

        A refusal comes as early as it can, and the rest of that message is dropped. Raises Denial
        for frames that break the protocol, after which nothing more can be read.
        """
        if self._closed:
            return
        self._reader.receive_bytes(data)
        try:
            for frame in self._reader.received_frames():
                if frame.opcode.iscontrol():
                    self._closed = frame.opcode is Opcode.CLOSE
                    yield Control(_control(frame), self._closed)
                else:
                    yield self._add(frame)
        except ParseFailed:
            self.close()
            detail = "a WebSocket frame is compressed, unmasked, out of order or malformed"
            raise Denial(Reason.MALFORMED_REQUEST, detail) from None

    def close(self) -> None:
        self._closed = True
        self._drop()

    def _add(self, frame: Frame) -> bytes | Denial | None:
        refusal = None if self._refused else self._keep(frame.payload)
        dropped = self._refused or refusal is not None
        self._refused = dropped and not frame.message_finished
        if not (dropped or frame.message_finished):
            return None
        message = refusal if dropped else bytes(self._data)
        self._drop()
        return message

    def _keep(self, payload: object) -> Denial | None:
        if not isinstance(payload, str):
            return Denial(Reason.MALFORMED_REQUEST, "the message is binary: send JSON as text")
        piece = payload.encode()
        if len(self._data) + len(piece) > self._largest:
            detail = f"a rule has to read this message, and it is larger than {self._largest} bytes"
            return Denial(Reason.BODY_TOO_LARGE, detail)
        if not self._hold(len(piece)):
            detail = "the gateway holds as many bodies as it can; try again shortly"
            return Denial(Reason.OVERLOADED, detail)
        self._data += piece
        return None

    def _drop(self) -> None:
        self._release(len(self._data))
        self._data = bytearray()


class ServerFrames:
    """Follows what a server sends, to tell where another message can be put in."""

    def __init__(self) -> None:
        self.closed = False
        self._decoder = FrameDecoder(client=True)
        self._in_message = False

    @property
    def between_messages(self) -> bool:
        return not (self._in_message or self._decoder.header or len(self._decoder.buffer))

    def feed(self, data: bytes) -> None:
        """Raises Denial."""
        self._decoder.receive_bytes(data)
        try:
            while frame := self._decoder.process_buffer():
                if frame.opcode.iscontrol():
                    self.closed |= frame.opcode is Opcode.CLOSE
                else:
                    self._in_message = not (frame.frame_finished and frame.message_finished)
        except ParseFailed:
            detail = "the upstream sent a WebSocket frame that is compressed or malformed"
            raise Denial(Reason.UPSTREAM_UNREADABLE, detail) from None


def text_frames(message: bytes, *, masked: bool) -> Iterator[bytes]:
    """A long message goes in fragments, so that no more than one waits in a socket's buffer."""
    decode = codecs.getincrementaldecoder("utf-8")().decode
    with _writer(masked=masked) as writer:
        for start in range(0, len(message), _FRAGMENT):
            last = start + _FRAGMENT >= len(message)
            yield bytes(writer.send_data(decode(message[start : start + _FRAGMENT], last), last))


def _control(frame: Frame) -> bytes:
    with _writer(masked=True) as writer:
        if isinstance(frame.payload, tuple):
            return bytes(writer.close(*frame.payload))
        assert isinstance(frame.payload, bytes)
        return bytes((writer.ping if frame.opcode is Opcode.PING else writer.pong)(frame.payload))


@contextmanager
def _writer(*, masked: bool) -> Iterator[FrameProtocol]:
    writer = FrameProtocol(client=masked, extensions=[])
    try:
        yield writer
    finally:
        _discard(writer)


def _discard(protocol: FrameProtocol) -> None:
    """It keeps a generator of its own, a cycle that would hold its last frame."""
    vars(protocol).clear()
