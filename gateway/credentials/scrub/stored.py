"""Compressed objects whose bytes must arrive as they are stored, whole or in ranges.

Such a body cannot be masked, so it is decoded on the side and broken off before a secret. A byte
is passed on only when all the plain text that it could stand for has been found clean. A range
cannot be decoded alone, so it is cut out of the whole body, which the pipeline asks for again.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from gateway.core.errors import Denial, Reason
from gateway.core.http import fields
from gateway.core.http.codings import Coding
from gateway.core.values import Request, ResponseHead
from gateway.credentials.scrub.body import STEPS_PER_TURN, TURN, pieces, unreadable
from gateway.credentials.scrub.compressed import CUT_SHORT, DIGESTS, LARGEST_HELD, decoded
from gateway.credentials.scrub.masker import Masker

FURTHEST_RANGE = 128 * 1024 * 1024
"""Each range costs a read of all that comes before it."""

_PIECE = 16 * 1024
_CONTENT_RANGE = re.compile(rb"bytes (\d{1,18})-(\d{1,18})/(\d{1,18})", re.IGNORECASE)
_VERSION = (b"content-encoding", b"etag", b"last-modified")


def is_stored(head: ResponseHead) -> bool:
    """Whether a strong ETag or a digest vouches for these very bytes, as an object store's does."""
    return any(
        name.lower() in DIGESTS or (name.lower() == b"etag" and not value.startswith(b"W/"))
        for name, value in head.headers
    )


class CompressedRange(Denial):
    """A denial, unless the scrubber is next given the answer to `without_range`."""

    def __init__(self) -> None:
        detail = (
            "the response cannot be checked for secrets: "
            "it is a range of a compressed body; ask for the whole"
        )
        super().__init__(Reason.UPSTREAM_UNREADABLE, detail)


def without_range(request: Request) -> Request:
    return replace(request, headers=fields.without(request.headers, (b"range", b"if-range")))


@dataclass(frozen=True, slots=True)
class Range:
    head: ResponseHead
    coding: Callable[[], Coding]
    start: int
    stop: int
    total: int

    @classmethod
    def of(cls, head: ResponseHead, coding: Callable[[], Coding]) -> "Range":
        """Raises Denial unless this 206 has a single range that is within reach."""
        match = _CONTENT_RANGE.fullmatch(b",".join(fields.values(head.headers, b"content-range")))
        if match is None:
            raise unreadable("it is not one range of a compressed body of known length")
        first, last, total = map(int, match.groups())
        length = fields.content_length(head.headers)
        if not first <= last < total or length not in (None, last + 1 - first):
            raise unreadable("its Content-Range does not fit its length")
        if last >= FURTHEST_RANGE:
            raise unreadable(
                f"it is a range beyond the first {FURTHEST_RANGE >> 20} MiB of a compressed body; "
                "ask for the whole (in boto3: get_object, or a higher multipart_threshold)"
            )
        return cls(head, coding, first, last + 1, total)

    def check_part_of(self, whole: ResponseHead) -> None:
        if (
            whole.status != 200
            or fields.content_length(whole.headers) not in (None, self.total)
            or any(
                fields.values(whole.headers, name) != fields.values(self.head.headers, name)
                for name in _VERSION
            )
        ):
            raise unreadable(
                "it is a range of a compressed body, and the upstream did not give the same body "
                "whole; try again, or ask for the whole"
            )


class StoredBody:
    """Is fed a body from its first byte, and passes on its bytes from `start` up to `stop`."""

    def __init__(self, coding: Coding, masker: Masker, start: int, stop: int) -> None:
        self._coding = coding
        self._masker = masker
        self._plain = masker.fork()
        # gzip's file name, zstd's skippable frames and brotli's metadata are never decoded.
        self._wire = masker.fork()
        self._start, self._stop = start, stop
        self._held = bytearray()
        self._passed = self._decoded = 0
        self._marks: deque[tuple[int, int]] = deque()
        """An offset in the body, and a length of plain text that covers all before it."""

    @property
    def done(self) -> bool:
        return self._passed >= self._stop

    def feed(self, data: bytes) -> Iterator[bytes]:
        for piece in pieces(data, _PIECE):
            offset, before = self._passed + len(self._held), self._decoded
            self._held += piece
            yield from self._scan(self._wire, piece)
            for plain in decoded(self._coding, piece):
                yield from self._scan(self._plain, plain)
                self._decoded += len(plain)
            if self._decoded > before:
                # A decoder keeps quiet about an unfinished block, which may hold a secret as it
                # is. Only new output shows that the block which the last piece left open is read.
                self._marks.append((offset, self._decoded))
            yield self._pass(self._cleared())
            if self.done:
                return
            if len(self._held) > LARGEST_HELD:
                raise unreadable("over 1 MiB of its compressed body decodes to almost nothing")

    def finish(self) -> Iterator[bytes]:
        if not self._coding.complete or self._passed + len(self._held) < self._stop:
            raise unreadable(CUT_SHORT)
        yield from self._scan(self._wire, b"", release=True)
        yield from self._scan(self._plain, b"", release=True)
        yield self._pass(self._passed + len(self._held))

    def _scan(self, masker: Masker, data: bytes, *, release: bool = False) -> Iterator[bytes]:
        for _ in islice(masker.steps(data, release=release), 0, None, STEPS_PER_TURN):
            yield TURN
        if masker.redactions:
            self._masker.redactions += masker.redactions
            raise Denial(
                Reason.UPSTREAM_UNREADABLE,
                "the response is a stored compressed object that holds a secret, and cannot be "
                "masked without breaking its checksum; take the secret out of the object",
            )

    def _cleared(self) -> int:
        offset = self._passed
        plain = self._decoded - self._plain.held
        wire = self._passed + len(self._held) - self._wire.held
        while self._marks and self._marks[0][0] <= wire and self._marks[0][1] <= plain:
            offset, _ = self._marks.popleft()
        return offset

    def _pass(self, offset: int) -> bytes:
        size = offset - self._passed
        first, end = max(0, self._start - self._passed), min(size, self._stop - self._passed)
        wanted = bytes(self._held[first:end])
        del self._held[:size]
        self._passed = offset
        return wanted
