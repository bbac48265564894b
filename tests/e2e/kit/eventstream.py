"""Writes the messages of an AWS event stream. botocore's reader is the judge of them."""

import struct
from zlib import crc32

CONTENT_TYPE = "application/vnd.amazon.eventstream"


def message(event, payload):
    named = {":event-type": event, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    start = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return start + crc32(start).to_bytes(4)
