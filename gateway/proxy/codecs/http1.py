"""mitmproxy's HTTP/1 layers, patched, and driven over a transport.

As they come, they raise on trailers, take a 103 for the final response, buffer a head of any size,
and write error pages that quote what they could not read.
"""

import asyncio
import re
from dataclasses import dataclass

import h11
from h11._readers import ChunkedReader, ContentLengthReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import http
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import _events as layer_events
from mitmproxy.proxy.layers.http._base import ReceiveHttp
from mitmproxy.proxy.layers.http._http1 import Http1Client, Http1Connection, Http1Server

from gateway.core.values import End, Headers
from gateway.proxy.codecs.context import bare_context
from gateway.proxy.transport import Transport

_LAST_CHUNK = b"0\r\n\r\n"
_MOST_AT_ONCE = 128 * 1024
_CHUNKS_PER_TURN = 256
_METHOD = re.compile(rb"\s*\S+\s")
_FALSE_SPACE = re.compile(rb"[\v\f\r]")
_URL = re.compile(rb"([A-Za-z]+)://([^/?]*)(.*)")

# Unless Python runs with -O, it checks the type of each field of each message. That is slow, and
# leaves a cycle through an exception that holds every frame of the request.
http.MessageData.__post_init__ = lambda self: None  # type: ignore[method-assign]


@dataclass(slots=True)
class RequestStart:
    method: bytes
    scheme: bytes
    authority: bytes
    target: bytes
    version: bytes
    headers: Headers
    has_body: bool
    unframed: bool = False


@dataclass(slots=True)
class ResponseStart:
    version: bytes
    status: int
    phrase: bytes
    headers: Headers


@dataclass(slots=True)
class Unreadable:
    """Nothing more can be read from the connection."""

    request: RequestStart | None = None
    """The head, if only its framing is at fault."""


type Event = RequestStart | ResponseStart | bytes | End | Unreadable


class _TrailerReader(ChunkedReader):
    trailers: Headers = ()

    def __call__(self, buf: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        if isinstance(event, h11.EndOfMessage) and event.headers:
            self.trailers = tuple(event.headers.raw_items())
            return h11.EndOfMessage()
        return event


class _StrictBuffer(ReceiveBuffer):
    def maybe_extract_lines(self) -> list[bytearray] | None:
        """Refuse what the layer would trim as white space, though HTTP has it as no such thing."""
        lines = super().maybe_extract_lines()
        if lines and _FALSE_SPACE.search(b"".join(lines)):
            raise ValueError
        return lines


class _Patched(Http1Connection):
    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        if type(self.body_reader) is ChunkedReader:
            self.body_reader = _TrailerReader()
        return super().read_body(event)

    def make_pipe(self) -> CommandGenerator[None]:
        """Leave what follows a 101 in the buffer, for `Http1Codec.detach`."""
        self.state = self.done
        yield from ()


class _Server(_Patched, Http1Server):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.buf = _StrictBuffer()
        self._marked = False

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        """Put a `/` before the target, so that it is taken for a path and left as it is.

        Its reading of a whole URL changes some and refuses others that are valid.
        """
        head = self.buf._data
        if head.startswith((b"\r", b"\n")):  # RFC 9112, 2.2: empty lines are ignored here.
            self.buf.maybe_extract_at_most(len(head) - len(head.lstrip(b"\r\n")))
        if not self._marked and (method := _METHOD.match(head)):
            head.insert(method.end(), ord("/"))
            self._marked = True
        return super().read_headers(event)

    def mark_done(self, *, request: bool = False, response: bool = False) -> CommandGenerator[None]:
        """Stop after each exchange: the next request is read only when it is asked for."""
        self._marked = False
        pipelined, self.buf = self.buf, ReceiveBuffer()
        yield from super().mark_done(request=request, response=response)
        self.buf = pipelined


class _Client(_Patched, Http1Client):
    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        assert self.response is not None
        if self.response.status_code < 200 and self.response.status_code != 101:
            self.response = None
            self.state = self.read_headers
        else:
            yield from super().read_body(event)


class Http1Codec:
    """One HTTP/1 connection, as events to read and messages to write."""

    def __init__(self, transport: Transport, *, server: bool) -> None:
        self.transport = transport
        self.closing = False
        """The messages so far allow no further exchange."""
        self._layer: _Patched = _Server(bare_context()) if server else _Client(bare_context())
        self._server = server
        self._turn_is_due = False
        self._events: list[Event] = []  # Three at most, and an empty deque takes 760 bytes.
        self._more_buffered = False
        self._layer.state = self._layer.read_headers
        del self._layer._paused_event_queue  # Nothing here pauses a layer.

    def __del__(self) -> None:
        del self._layer.state  # A bound method, so a cycle that would keep the layer's buffer.

    @property
    def unparsed(self) -> bytearray:
        return self._layer.buf._data

    def peek(self) -> Event | None:
        """The next event, if no more bytes are needed for it."""
        if not self._events and self._more_buffered:
            self._feed(b"")
        return self._events[0] if self._events else None

    def take(self) -> Event:
        return self._events.pop(0)

    async def receive(self) -> bool:
        """Wait for more bytes. False at the end of the connection."""
        if self._turn_is_due:
            self._turn_is_due = False
            await asyncio.sleep(0)
        data = await self.transport.read()
        if not data:
            return False
        if len(data) > _MOST_AT_ONCE and self._is_chunked():
            self.transport.unread(data[_MOST_AT_ONCE:])
            data = data[:_MOST_AT_ONCE]
        if not self._pass_through(data):
            self._feed(data)
        return True

    def skip_body(self) -> bool:
        """Drop the rest of the message if all of it has come."""
        if not self._events or not isinstance(self._events[-1], End):
            return False
        self._events.clear()
        return True

    def next_exchange(self) -> None:
        self._more_buffered = bool(self.unparsed)

    def detach(self) -> None:
        """What follows is not HTTP/1: give the unparsed bytes back to the transport."""
        self._events.clear()
        self.transport.unread(bytes(self.unparsed))
        self.unparsed.clear()

    def send_request(self, method: bytes, target: bytes, headers: Headers) -> None:
        request = _request(method, target, headers)
        self._send(layer_events.RequestHeaders(1, request, end_stream=False))

    def send_response(self, status: int, phrase: bytes, headers: Headers) -> None:
        if self._layer.request is None:
            self._layer.request = _request(b"GET", b"/", ())  # It could not be read.
        response = http.Response(b"HTTP/1.1", status, phrase, _fields(headers), None, None, 0, None)
        self._send(layer_events.ResponseHeaders(self._stream, response))

    def send_data(self, data: bytes) -> None:
        if data:  # An empty chunk would end the body.
            kind = layer_events.ResponseData if self._server else layer_events.RequestData
            self._send(kind(self._stream, data))

    def send_end(self, trailers: Headers = ()) -> None:
        if self._server:
            self._send(layer_events.ResponseEndOfMessage(self._stream), trailers)
        else:
            self._send(layer_events.RequestEndOfMessage(self._stream), trailers)

    @property
    def _stream(self) -> int:
        return self._layer.stream_id or 1

    def _is_chunked(self) -> bool:
        return isinstance(getattr(self._layer, "body_reader", None), ChunkedReader)

    def _pass_through(self, data: bytes) -> bool:
        """The middle of a body of known length needs no parsing, nor the layer's three copies."""
        layer = self._layer
        if layer.state != layer.read_body or self.unparsed:
            return False
        reader = layer.body_reader
        if not isinstance(reader, ContentLengthReader) or reader._remaining <= len(data):
            return False
        reader._remaining -= len(data)
        self._events.append(data)
        return True

    def _send(self, event: layer_events.HttpEvent, trailers: Headers = ()) -> None:
        for command in self._layer.send(event):
            if isinstance(command, commands.SendData):
                if trailers and command.data == _LAST_CHUNK:
                    self.transport.write(b"0\r\n%s\r\n" % bytes(_fields(trailers)))
                else:
                    self.transport.write(command.data)
            elif isinstance(command, commands.CloseConnection):
                self.closing = True

    def _feed(self, data: bytes) -> None:
        layer = self._layer
        layer.buf += data
        self._more_buffered = False
        body: list[bytes] = []
        last: Event | None = None
        try:
            for command in layer.state(events.DataReceived(layer.conn, b"")):
                if isinstance(command, commands.CloseConnection):
                    self.closing = True
                elif isinstance(command, commands.SendData):  # Its error page.
                    last = Unreadable(
                        _request_start(layer.request, True) if layer.request else None
                    )
                    break
                elif isinstance(command, ReceiveHttp):
                    event = self._translate(command.event)
                    if isinstance(event, bytes):
                        body.append(event)
                        if len(body) == _CHUNKS_PER_TURN:
                            # One-byte chunks are slow to read, and others want their turn.
                            rest = layer.buf.maybe_extract_at_most(len(layer.buf))
                            self.transport.unread(bytes(rest or b""))
                            self._turn_is_due = True
                            break
                    elif isinstance(event, End | Unreadable):
                        last = event
                    else:
                        self._events.append(event)
        except (ValueError, IndexError, h11.ProtocolError):
            last = Unreadable()
        if body:
            self._events.append(b"".join(body))
        if last is not None:
            self._events.append(last)
        if isinstance(last, Unreadable):
            self.closing = True
            layer.state = layer.done

    def _translate(self, event: layer_events.HttpEvent) -> Event:
        match event:
            case layer_events.RequestData() | layer_events.ResponseData():
                return event.data
            case layer_events.RequestEndOfMessage() | layer_events.ResponseEndOfMessage():
                return End(getattr(self._layer.body_reader, "trailers", ()))
            case layer_events.RequestHeaders():
                return _request_start(event.request, not event.end_stream)
            case layer_events.ResponseHeaders():
                head = event.response.data
                self._more_buffered = head.status_code < 200 and head.status_code != 101
                return ResponseStart(
                    head.http_version, head.status_code, head.reason, head.headers.fields
                )
        return Unreadable()


def _request_start(request: http.Request, has_body: bool) -> RequestStart:
    head = request.data
    scheme, authority, target = b"", b"", head.path[1:]
    if head.method == b"CONNECT":
        authority, target = target, b""
    elif url := _URL.fullmatch(target):
        scheme, authority, target = url[1], url[2], b"/" + url[3].removeprefix(b"/")
    return RequestStart(
        head.method, scheme, authority, target, head.http_version, head.headers.fields, has_body
    )


def _request(method: bytes, target: bytes, headers: Headers) -> http.Request:
    return http.Request(
        "", 0, method, b"", b"", target, b"HTTP/1.1", _fields(headers), None, None, 0, None
    )


def _fields(headers: Headers) -> http.Headers:
    fields = http.Headers.__new__(http.Headers)  # Its constructor checks each field's type again.
    fields.fields = headers
    return fields
