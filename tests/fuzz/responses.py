"""No secret survives the scrubber, however a response is written and cut."""

import base64
import json
import re
from urllib.parse import quote, unquote_to_bytes

from wsproto.frame_protocol import FrameDecoder

from gateway.core.errors import Denial
from gateway.core.values import End
from tests.credentials import kit
from tests.credentials.kit import SECRET
from tests.e2e.kit.websocket import BINARY, MORE, PING, frame
from tests.fuzz.bodies import PACKERS
from tests.fuzz.target import cut, outcome, target

CREDENTIALS = kit.credentials()
# These bytes of an input stand for forms of the secret, which a search would never hit upon.
FORMS = {
    0xF0: SECRET,
    0xF1: quote(SECRET, safe="").encode(),
    0xF2: json.dumps(SECRET.decode())[1:-1].replace("/", "\\/").encode(),
    0xF3: base64.b64encode(b"u:" + SECRET),
    0xF4: "".join(f"\\u{byte:04x}" for byte in SECRET).encode(),
}
HALVES = {0xF5: SECRET[:20], 0xF6: SECRET[20:]}


def _expanded(data):
    return b"".join(FORMS.get(byte) or HALVES.get(byte) or bytes([byte]) for byte in data[:200])


def _scrubbed(head, pieces):
    return kit.body(kit.feed(kit.scrubber(CREDENTIALS), head, *pieces, End()))


def _few_pieces(data, size, rest):
    """Each piece is a search, so `size` holds for only a few, from a place that `rest` chooses."""
    start = sum(rest) % (len(data) + 1)
    end = start + 6 * size
    return [data[:start], *cut(data[start:end], size), data[end:]]


def _check_clean(data):
    assert not any(form in data for form in FORMS.values())
    assert SECRET not in unquote_to_bytes(data)


@target(b"\1a\xf0%\xf1\n\\\xf2\xf3 \xf4", b"\6\xf5\xf5\xf6\r\xf6")
def scrubber(data):
    choice, plain = sum(data[:1]), _expanded(data[1:])
    size = choice // 8 + 1
    whole = _scrubbed(kit.head(), [plain])
    _check_clean(whole)
    assert len(whole) == len(plain)
    assert all(plain[kept.start() : kept.end()] == kept[0] for kept in re.finditer(b"[^*]+", whole))
    assert whole == _scrubbed(kit.head(), _few_pieces(plain, size, data))
    name, pack, unpack = PACKERS[choice % len(PACKERS)]
    packed = pack(plain)
    length = {"content_length": len(packed)} if choice & 4 else {}
    head = kit.head(content_encoding=name.decode(), **length)
    assert unpack(_scrubbed(head, _few_pieces(packed, size, data))) == whole


@target(
    frame(BINARY, b"\xf5" * 20, final=False)[:2] + b"\xf5" + frame(PING, b"") + b"\x80\x15\xf6",
    b"\x82\x29\xf0\x89\x29\xf0" + frame(BINARY, b"a", final=False) + frame(MORE, b"b"),
    b"\0\0\0\0\x29\xf0\x80\0\0\0\1a",
)
def frames(data):
    stream = _expanded(data)
    for pieces in (_few_pieces(stream, 3, data), [stream]):
        decoder, messages = FrameDecoder(client=True), b""
        passed = outcome(_scrubbed, kit.head(101), pieces, refusal=Denial)
        decoder.receive_bytes(passed or b"")
        while (part := decoder.process_buffer()) is not None:
            if part.opcode.iscontrol():
                _check_clean(part.payload)
            else:
                messages += part.payload + b"\n" * part.message_finished
        _check_clean(messages)

        grpc = kit.head(content_type="application/grpc")
        passed = outcome(_scrubbed, grpc, pieces, refusal=Denial) or b""
        _check_clean(passed)
