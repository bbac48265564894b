"""AWS event streams, such as Bedrock's. The end of each message is a release.

No form can cross that point: the next message starts with a control character, the high byte of
its length, and is refused before any of it is passed on if it does not.
"""

from collections.abc import Iterator
from zlib import crc32

from gateway.credentials.scrub.body import BodyScrubber, unreadable
from gateway.credentials.scrub.masker import Masker

_PRELUDE = 12  # The message's length, its headers' length, and a checksum of the two.
_CRC = 4
_LONGEST = 32 * 1024 * 1024 - 1
_DAMAGED = "a message of its event stream is damaged or cut short"


def is_event_stream(content_type: bytes) -> bool:
    return content_type.lower().startswith(b"application/vnd.amazon.eventstream")


class EventStreamBody(BodyScrubber):
    """A masked message gets a new checksum, since clients drop the stream at a wrong one."""

    def __init__(self, masker: Masker) -> None:
        super().__init__(masker)
        self._unread = b""  # The start of a prelude or of a checksum.
        self._left: int | None = None  # Before the checksum. None between messages.
        self._crc_in = self._crc_out = 0

    def finish(self) -> bytes:
        if self._unread or self._left is not None:
            raise unreadable(_DAMAGED)
        return b""

    def _steps(self, data: bytes) -> Iterator[bytes]:
        data, at = self._unread + data, 0
        while at < len(data):
            if self._left is None:
                if len(data) - at < _PRELUDE:
                    break
                self._left = _length(data[at : at + _PRELUDE]) - _CRC
                self._crc_in = self._crc_out = 0
            elif self._left:
                piece = data[at : at + self._left]
                at, self._left = at + len(piece), self._left - len(piece)
                self._crc_in = crc32(piece, self._crc_in)
                for cleared in self._masker.steps(piece):
                    self._crc_out = crc32(cleared, self._crc_out)
                    yield cleared
            elif len(data) - at >= _CRC:
                yield self._end(data[at : at + _CRC])
                at, self._left = at + _CRC, None
            else:
                break
        self._unread = data[at:]

    def _end(self, checksum: bytes) -> bytes:
        if int.from_bytes(checksum) != self._crc_in:
            raise unreadable(_DAMAGED)
        rest = self._masker.feed(checksum, release=True)[:-_CRC]
        return rest + crc32(rest, self._crc_out).to_bytes(_CRC)


def _length(prelude: bytes) -> int:
    length = int.from_bytes(prelude[:4])
    if crc32(prelude[:8]) != int.from_bytes(prelude[8:]) or not (
        _PRELUDE + _CRC <= length <= _LONGEST
    ):
        raise unreadable(_DAMAGED)
    return length
