"""mitmproxy's HTTP/2 layers, patched, and driven over a transport.

As they come, they advertise 2 GiB windows and acknowledge at once, end running streams on a
graceful GOAWAY, drop 1xx responses, keep every stream's id, and write error pages of their own.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import h2.connection
import h2.events
import h2.exceptions
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hpack import Encoder
from hyperframe.frame import Frame, GoAwayFrame, HeadersFrame, PingFrame, SettingsFrame
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import _events as layer_events
from mitmproxy.proxy.layers.http._base import HttpEvent, ReceiveHttp
from mitmproxy.proxy.layers.http._http2 import (
    Http2Client,
    Http2Connection,
    Http2Server,
    StreamState,
)
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection

from gateway.core.values import End, Headers, Limits
from gateway.proxy.codecs.context import bare_context
from gateway.proxy.codecs.http2.bulk import framed
from gateway.proxy.codecs.http2.floods import FrameBudget, Frames, expansion
from gateway.proxy.transport import Transport

MOST_STREAMS = 100
FIRST_WINDOW = 256 * 1024
_LARGEST_WINDOW = 2 * 1024 * 1024
_CONNECTION_WINDOW = 64 * 1024 * 1024
_LARGEST_FRAME = 64 * 1024
_LARGEST_TABLE = 4096
_KNOWN_SETTINGS = frozenset(SettingCodes)


@dataclass(slots=True)
class Head:
    """A header block with its pseudo-headers, unchecked."""

    fields: Headers
    ends_stream: bool


@dataclass(slots=True)
class Reset:
    refused: bool = False
    """The peer did not act on the stream."""


@dataclass(slots=True)
class GoingAway:
    last_stream: int


type Event = Head | bytes | End | Reset | GoingAway


@dataclass
class _Ours(HttpEvent):
    event: Event


@dataclass(slots=True)
class _Credit:
    owed: int = 0
    window: int = FIRST_WINDOW


class _Encoder(Encoder):
    def encode(self, headers: Any, huffman: bool = True) -> bytes:
        """Without Huffman's code, which hpack writes in time quadratic in a value's length."""
        return super().encode(headers, huffman=False)


class _Connection(BufferedH2Connection):
    """A stream's window reopens only as its data is passed on.

    The connection's reopens at once, so that one slow reader does not stall the other streams.
    """

    MAX_CLOSED_STREAMS = 4096

    def __init__(self, config: Any, limits: Limits) -> None:
        super().__init__(config)
        self.credit: dict[int, _Credit] = {}
        self.pongs = 0
        self._owed = 0
        # Twice the limit, so that a head somewhat over it gets a 431 and not a GOAWAY.
        largest_head = 2 * (limits.header_size + limits.url_size)
        self.local_settings.initial_window_size = FIRST_WINDOW
        self.local_settings.max_frame_size = self.max_inbound_frame_size = _LARGEST_FRAME
        self.local_settings.max_header_list_size = self.decoder.max_header_list_size = largest_head
        self.local_settings.max_concurrent_streams = MOST_STREAMS
        if config.client_side:
            self.local_settings.enable_push = 0
        self.local_settings.acknowledge()
        self.encoder = _Encoder()
        self.budget = FrameBudget()
        self.frames = Frames(server=not config.client_side, largest_head=largest_head)
        self.incoming_buffer = self.frames

    def initiate_connection(self) -> None:
        h2.connection.H2Connection.initiate_connection(self)
        self.increment_flow_control_window(_CONNECTION_WINDOW)

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        if credit := self.credit.get(stream_id):
            credit.owed += acknowledged_size
        self._owed += acknowledged_size
        if self._owed > _CONNECTION_WINDOW // 4:
            self.increment_flow_control_window(self._owed)
            self._owed = 0

    def _receive_frame(self, frame: Frame) -> list[h2.events.Event]:
        if self.config.client_side:
            return super()._receive_frame(frame)
        self.budget.note_received(frame)
        found = super()._receive_frame(frame)
        if isinstance(frame, HeadersFrame):
            fields = getattr(found[0], "headers", None) if found else None
            # With no fields it was for a closed stream, and was decoded all the same.
            cost = expansion(frame.data, fields) if fields else 16
            self.frames.turn_left -= cost
            self.budget.spend(cost)
        return found

    def _receive_settings_frame(
        self, frame: SettingsFrame
    ) -> tuple[list[Frame], list[h2.events.Event]]:
        """h2 would keep every unknown setting, and a table of any size that the peer names."""
        known = frame.settings = {k: v for k, v in frame.settings.items() if k in _KNOWN_SETTINGS}
        if known.get(SettingCodes.HEADER_TABLE_SIZE, 0) > _LARGEST_TABLE:
            known[SettingCodes.HEADER_TABLE_SIZE] = _LARGEST_TABLE
        return super()._receive_settings_frame(frame)

    def _receive_ping_frame(self, frame: PingFrame) -> tuple[list[Frame], list[h2.events.Event]]:
        self.pongs += "ACK" in frame.flags
        return super()._receive_ping_frame(frame)

    def _receive_goaway_frame(
        self, frame: GoAwayFrame
    ) -> tuple[list[Frame], list[h2.events.Event]]:
        if frame.error_code != ErrorCodes.NO_ERROR:
            return super()._receive_goaway_frame(frame)
        return [], [_GracefulGoAway(frame.last_stream_id)]


class _GracefulGoAway(h2.events.Event):
    def __init__(self, last_stream: int) -> None:
        self.last_stream = last_stream


class _Patched(Http2Connection):
    broken = False

    def protocol_error(
        self, message: str, error_code: int = ErrorCodes.PROTOCOL_ERROR
    ) -> CommandGenerator[None]:
        self.broken = True
        yield from super().protocol_error(message, error_code)

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        match event:
            case h2.events.RequestReceived() | h2.events.ResponseReceived():
                # Its own reading ends the whole connection over one bad head.
                self.streams[event.stream_id] = StreamState.HEADERS_RECEIVED
                ours = _Ours(event.stream_id, Head(_pairs(event.headers), bool(event.stream_ended)))
            case h2.events.InformationalResponseReceived():
                ours = _Ours(event.stream_id, Head(_pairs(event.headers), False))
            case h2.events.StreamReset():
                self.streams.pop(event.stream_id, None)
                ours = _Ours(event.stream_id, Reset(event.error_code == ErrorCodes.REFUSED_STREAM))
            case _GracefulGoAway():
                ours = _Ours(0, GoingAway(event.last_stream))
            case _:
                return (yield from super().handle_h2_event(event))
        yield ReceiveHttp(ours)
        return False


class _Server(_Patched, Http2Server):
    pass


class _Client(_Patched, Http2Client):
    # Streams go by their own ids, so the maps of ids and the queue in between are not needed.
    _handle_event = Http2Client._handle_event2


class Http2Codec:
    """One HTTP/2 connection, as events to read and frames to write."""

    def __init__(self, transport: Transport, limits: Limits, *, server: bool) -> None:
        self.transport = transport
        self.limits = limits
        self.closed = False
        self._layer: _Patched = _Server(bare_context()) if server else _Client(bare_context())
        self._layer.h2_conn._frame_dispatch_table.clear()  # As in __del__.
        self._layer.h2_conn = self._h2 = _Connection(self._layer.h2_conf, limits)
        self._h2.initiate_connection()
        self._flush()

    def __del__(self) -> None:
        self._h2._frame_dispatch_table.clear()  # Bound methods: a cycle that would keep buffers.

    def feed(self, data: bytes) -> Iterator[tuple[int, Event]]:
        layer = self._layer
        trailers: dict[int, Headers] = {}
        for command in layer._handle_event(events.DataReceived(layer.conn, data)):
            if isinstance(command, commands.SendData):
                self.transport.write(command.data)
            elif isinstance(command, commands.CloseConnection):
                self.closed = True
            elif isinstance(command, ReceiveHttp):
                event = command.event
                match event:
                    case layer_events.RequestData() | layer_events.ResponseData():
                        yield event.stream_id, event.data
                    case _Ours():
                        yield event.stream_id, event.event
                    case layer_events.RequestTrailers() | layer_events.ResponseTrailers():
                        trailers[event.stream_id] = _pairs(event.trailers.fields)
                    case layer_events.RequestEndOfMessage() | layer_events.ResponseEndOfMessage():
                        yield event.stream_id, End(trailers.pop(event.stream_id, ()))

    @property
    def is_broken(self) -> bool:
        """The peer broke the protocol. Requests that came in the same read are lost with it."""
        return self._layer.broken

    @property
    def has_more(self) -> bool:
        """`feed` stopped at the end of its turn, and goes on when it is fed b""."""
        return self._h2.frames.turn_left <= 0 and not self.closed

    @property
    def unfinished_head(self) -> int | None:
        """The number of the head that has begun to come, if one has."""
        frames = self._h2.frames
        return frames.heads if frames.is_mid_head else None

    @property
    def is_mid_frame(self) -> bool:
        buffer = self._h2.incoming_buffer
        return bool(buffer._data or buffer._headers_buffer)

    @property
    def peers_most_streams(self) -> int | None:
        """None until the peer's settings have come."""
        if isinstance(self._layer, _Client) and self._layer.provisional_max_concurrency:
            return None
        return self._h2.remote_settings.max_concurrent_streams

    @property
    def peer_quits_at_goaway(self) -> bool:
        """Python's h2, under httpx, takes no frame after a GOAWAY. These are its settings."""
        settings = self._h2.remote_settings
        return (settings.max_concurrent_streams, settings.max_header_list_size) == (100, 65536)

    @property
    def peer_is_like_curl(self) -> bool:
        settings = self._h2.remote_settings
        return (settings.max_concurrent_streams, settings.max_header_list_size) == (100, None)

    @property
    def pongs(self) -> int:
        return self._h2.pongs

    def ping(self) -> None:
        self._h2.ping(bytes(8))
        self._h2.budget.note_sent()
        self._flush()

    def waive_length(self, stream: int) -> None:
        """curl ends a refused upload short of its length, for which h2 would end the connection."""
        if known := self._h2.streams.get(stream):
            known._expected_content_length = None

    def new_stream(self) -> int:
        stream = self._h2.get_next_available_stream_id()
        self._layer.streams[stream] = StreamState.EXPECTING_HEADERS
        return stream

    def track(self, stream: int) -> None:
        self._h2.credit[stream] = _Credit()

    def forget(self, stream: int) -> None:
        self._h2.credit.pop(stream, None)
        self._layer.streams.pop(stream, None)

    def reopen_window(self, stream: int) -> None:
        """All that came has been passed on. A stream that keeps up earns a larger window."""
        credit = self._h2.credit.get(stream)
        if credit and credit.owed >= credit.window // 4 and not self._layer.is_closed(stream):
            growth = min(credit.owed, _LARGEST_WINDOW - credit.window)
            self._h2.increment_flow_control_window(credit.owed + growth, stream)
            credit.owed = 0
            credit.window += growth
            self._flush()

    def may_send(self, stream: int) -> bool:
        return not self.closed and self._layer.is_open_for_us(stream)

    def window(self, stream: int) -> int:
        return self._h2.local_flow_control_window(stream)

    def send_head(self, stream: int, fields: Headers, *, end: bool) -> None:
        self._h2.send_headers(stream, [(k.lower(), v) for k, v in fields], end_stream=end)
        self._h2.budget.note_sent()
        self._flush()

    def send_data(self, stream: int, data: bytes) -> None:
        """`data` fits the window, so nothing is buffered out of sight of back-pressure."""
        self.transport.write(framed(self._h2, stream, data))
        self._h2.budget.note_sent(len(data))

    def send_end(self, stream: int, trailers: Headers) -> None:
        if trailers:
            self.send_head(stream, trailers, end=True)
        else:
            h2.connection.H2Connection.end_stream(self._h2, stream)
            self._flush()

    def reset(self, stream: int, code: ErrorCodes) -> None:
        if not self.closed and not self._layer.is_closed(stream):
            self._h2.reset_stream(stream, code)
            self._flush()

    def go_away(self, last_stream: int = 0) -> None:
        """Announce the end, and go on with the streams that have begun."""
        if not self.closed:
            self.transport.write(GoAwayFrame(0, last_stream_id=last_stream).serialize())

    def fail(self, code: ErrorCodes) -> None:
        with suppress(h2.exceptions.ProtocolError):
            self._h2.close_connection(code)
        self._flush()
        self.closed = True

    def _flush(self) -> None:
        if data := self._h2.data_to_send():
            self.transport.write(data)


def _pairs(fields: Any) -> Headers:
    # An HTTP/1 upstream would trim the white space, after the policy had seen it.
    return tuple([(name, value.strip(b" \t")) for name, value in fields])
