"""Length-prefixed messages: gRPC, gRPC-Web and Connect.

A declared length may end in the middle of a secret, if an upstream echoes what the sandbox chose.
So the end of a message is a release only once a control character follows it, which no form has,
or once a stream pauses there.
"""

from collections.abc import Iterator

from gateway.credentials.scrub.body import BodyScrubber, unreadable
from gateway.credentials.scrub.masker import Masker

_PREFIX = 5  # A byte of flags, and a length of four.
_MESSAGES = (0x00, 0x02)  # Uncompressed ones: any, and Connect's last.
_TRAILERS = 0x80  # gRPC-Web's. A secret in UTF-8 can have this byte.


def is_framed(content_type: bytes) -> bool:
    kind = content_type.lower()
    text = kind.startswith(b"application/grpc-web-text")  # Its frames are inside base64.
    return kind.startswith((b"application/grpc", b"application/connect+")) and not text


class GrpcBody(BodyScrubber):
    def __init__(self, masker: Masker) -> None:
        super().__init__(masker)
        self._prefix = b""
        self._left = 0

    def pause(self) -> bytes:
        return b"" if self._prefix else self._masker.feed(b"", release=True)

    def _steps(self, data: bytes) -> Iterator[bytes]:
        start = position = 0
        while position < len(data):
            if not self._prefix:
                if data[position] not in (*_MESSAGES, _TRAILERS):
                    raise unreadable("a gRPC message is compressed or malformed")
                release = data[position] in _MESSAGES
                yield from self._masker.steps(data[start:position], release=release)
                start = position
            if len(self._prefix) < _PREFIX:
                more = data[position : position + _PREFIX - len(self._prefix)]
                self._prefix += more
                position += len(more)
                if len(self._prefix) < _PREFIX:
                    break
                self._left = int.from_bytes(self._prefix[1:])
            taken = min(self._left, len(data) - position)
            self._left -= taken
            position += taken
            if not self._left:
                self._prefix = b""
        yield from self._masker.steps(data[start:])
