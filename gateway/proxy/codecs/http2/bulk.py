"""Takes runs of DATA frames through h2 as one, since its cost is by the frame and not the byte."""

import struct

from h2.connection import H2Connection
from h2.frame_buffer import FrameBuffer
from hyperframe.frame import DataFrame, Frame

# RFC 9113, 4.1. The first word is the length and then the type, which is 0 for DATA.
_HEADER = struct.Struct("!LBL")
_WORTH_JOINING = 1024  # Smaller frames stay apart, so that a flood of them is still seen as one.

# h2 takes the repr of every frame that comes, logged or not, and that writes its data out in hex.
DataFrame._body_repr = lambda self: ""  # type: ignore[method-assign]


class JoiningBuffer(FrameBuffer):
    """Joins a stream's DATA frames that have no flags. Any other frame is left for h2 to check."""

    def __next__(self) -> Frame:
        frame = super().__next__()
        if isinstance(frame, DataFrame) and not frame.flags and len(frame.data) >= _WORTH_JOINING:
            frame.data = self._joined(frame)
        return frame

    def _joined(self, first: DataFrame) -> bytes:
        pieces: list[bytes | memoryview] = [first.data]
        taken = 0
        with memoryview(self._data) as waiting:
            while (start := taken + _HEADER.size) <= len(waiting):
                word, flags, stream = _HEADER.unpack_from(waiting, taken)
                length, kind = divmod(word, 256)
                if kind or flags or stream != first.stream_id:
                    break
                if not _WORTH_JOINING <= length <= min(self.max_frame_size, len(waiting) - start):
                    break
                taken = start + length
                pieces.append(waiting[start:taken])
            data = b"".join(pieces)
            pieces.clear()  # A buffer cannot shrink while there are views of it.
        del self._data[:taken]
        return data


def framed(connection: H2Connection, stream: int, data: bytes) -> bytes:
    """All that there is to send, ending in `data`, which must fit the window.

    h2 sends the first frame, and so checks the stream's state for the rest.
    """
    size = connection.max_outbound_frame_size
    connection.send_data(stream, data[:size])
    pieces: list[bytes | memoryview] = [connection.data_to_send()]
    if rest := memoryview(data)[size:]:
        assert len(rest) <= connection.local_flow_control_window(stream)
        connection.outbound_flow_control_window -= len(rest)
        connection.streams[stream].outbound_flow_control_window -= len(rest)
        for start in range(0, len(rest), size):
            piece = rest[start : start + size]
            pieces += _HEADER.pack(len(piece) * 256, 0, stream), piece
    return b"".join(pieces)
