"""The content codings that can be read: decoded in bounded steps, and encoded again."""

import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import brotli  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OUTPUT_STEP = 256 * 1024
_INPUT_STEP = 16 * 1024  # Decoders copy what they leave unread, once for each step and member.
_GZIP = 16 + zlib.MAX_WBITS
_ZSTD_WINDOW_LOG = 23  # 8 MiB, the most that HTTP allows (RFC 9659, 3).
_BROKEN = "the compressed body is damaged, has bytes after its end, or needs too large a window"


@dataclass(frozen=True, slots=True)
class Encoder:
    write: Callable[[bytes], bytes]
    flush: Callable[[], bytes]
    finish: Callable[[], bytes]


class Coding(Protocol):
    """One body's decoder."""

    @property
    def complete(self) -> bool:
        """Whether the body may end here."""

    def decode(self, data: bytes) -> Iterator[bytes]:
        """Plain text in pieces of about 256 KiB or less, some of them empty."""

    def encoder(self) -> Encoder: ...


def decode(coding: Coding, data: bytes) -> Iterator[bytes]:
    """Raises ValueError for data that is not in this coding."""
    try:
        for start in range(0, len(data), _INPUT_STEP):
            yield from coding.decode(data[start : start + _INPUT_STEP])
    except (zlib.error, brotli.error, zstd.ZstdError):
        raise ValueError(_BROKEN) from None


class _Zlib:
    """gzip of any number of members; or deflate, which servers send with or without a wrapper."""

    def __init__(self, wbits: int | None) -> None:
        self._wbits = wbits
        self._start = b""
        self._stream = None if wbits is None else zlib.decompressobj(wbits)

    @property
    def complete(self) -> bool:
        return self._stream is not None and self._stream.eof

    def decode(self, data: bytes) -> Iterator[bytes]:
        if self._stream is None:
            data = self._start = self._start + data
            if len(data) < 2:
                return
            wrapped = data[0] & 0x8F == 8 and int.from_bytes(data[:2]) % 31 == 0  # RFC 1950, 2.2
            self._wbits = zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS
            self._stream = zlib.decompressobj(self._wbits)
        while True:
            if self._stream.eof:
                data = data.lstrip(b"\x00")  # Padding, which gzip itself accepts.
                if not data:
                    return
                if self._wbits != _GZIP:
                    raise ValueError(_BROKEN)
                self._stream = zlib.decompressobj(_GZIP)
            plain = self._stream.decompress(data, _OUTPUT_STEP)
            yield plain
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            if not data and len(plain) < _OUTPUT_STEP:
                return

    def encoder(self) -> Encoder:
        stream = zlib.compressobj(1, wbits=self._wbits or zlib.MAX_WBITS)
        return Encoder(stream.compress, partial(stream.flush, zlib.Z_SYNC_FLUSH), stream.flush)


class _Brotli:
    """The format itself limits its window to 16 MiB."""

    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    @property
    def complete(self) -> bool:
        return bool(self._stream.is_finished())

    def decode(self, data: bytes) -> Iterator[bytes]:
        while True:
            # The limit is only where its buffer stops doubling.
            plain = self._stream.process(data, output_buffer_limit=_OUTPUT_STEP // 2)
            yield plain
            data = b""
            if self.complete or (not plain and self._stream.can_accept_more_data()):
                return

    def encoder(self) -> Encoder:
        stream = brotli.Compressor(quality=2, lgwin=18)
        return Encoder(stream.process, stream.flush, stream.finish)


class _Zstd:
    def __init__(self) -> None:
        self._frame = self._new_frame()

    @staticmethod
    def _new_frame() -> zstd.ZstdDecompressor:
        limit = {int(zstd.DecompressionParameter.window_log_max): _ZSTD_WINDOW_LOG}
        return zstd.ZstdDecompressor(options=limit)

    @property
    def complete(self) -> bool:
        return self._frame.eof

    def decode(self, data: bytes) -> Iterator[bytes]:
        while data or not (self._frame.eof or self._frame.needs_input):
            if self._frame.eof:
                self._frame = self._new_frame()
            yield self._frame.decompress(data, _OUTPUT_STEP)
            data = self._frame.unused_data if self._frame.eof else b""

    def encoder(self) -> Encoder:
        stream = zstd.ZstdCompressor(level=1)
        return Encoder(stream.compress, partial(stream.flush, stream.FLUSH_BLOCK), stream.flush)


CODINGS: Mapping[bytes, Callable[[], Coding]] = {
    b"gzip": partial(_Zlib, _GZIP),
    b"x-gzip": partial(_Zlib, _GZIP),
    b"deflate": partial(_Zlib, None),
    b"br": _Brotli,
    b"zstd": _Zstd,
}
