"""Answers to git's POSTs that it prints. It hides the body of any but a 200."""

from collections.abc import Sequence

from gateway.core.formats.git import FLUSH, LONGEST_PACKET, Push, packet

_MOST_EXPLAINED = 10
_BAND_SIZE = LONGEST_PACKET - 5


def refused_fetch(sentence: bytes) -> bytes:
    return packet(b"ERR %s\n" % sentence) + FLUSH


def refused_push(sentence: bytes, push: Push | None, at_fault: Sequence[str]) -> bytes:
    """Without `push`, side-band is assumed: git asks for it wherever it is offered."""
    banded = push is None or not push.updates or b"side-band-64k" in push.capabilities
    if push is None or push.capabilities.isdisjoint([b"report-status", b"report-status-v2"]):
        return packet(b"%s%s\n" % (b"\x03" if banded else b"ERR ", sentence)) + FLUSH
    report = _report([update.ref for update in push.updates], sentence, at_fault)
    if not banded:
        return report
    pieces = (report[start : start + _BAND_SIZE] for start in range(0, len(report), _BAND_SIZE))
    return b"".join(packet(b"\x01" + piece) for piece in pieces) + FLUSH


def _report(refs: Sequence[str], sentence: bytes, at_fault: Sequence[str]) -> bytes:
    """A refusal reads the same in report-status and report-status-v2."""
    named = set(at_fault)
    explained = ([ref for ref in refs if ref in named] or refs)[:_MOST_EXPLAINED]
    lines = [b"unpack ok\n"]
    for ref in refs:
        if ref in explained:
            why = sentence
        else:
            why = b"sandbox-gateway: not sent, as %s was refused" % explained[0].encode()[:200]
        lines.append(b"ng %s %s\n" % (ref.encode(), why))
    return b"".join(map(packet, lines)) + FLUSH
