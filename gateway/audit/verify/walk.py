"""Follows every writer's chain through the log's rows, in the order of their positions."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256

from gateway.audit.verify.signatures import Keys, SignatureError, opened
from gateway.audit.verify.summary import PRUNER, ChainHead, LogSummary
from gateway.storage.chains import Chains, Row

# Every event starts like this, and parsing the rest would take longer than all else together.
OPENING = re.compile(
    rb'\{"schema":1,"writer":"([\w-]{1,64})","seq":([1-9][0-9]{0,17}),'
    rb'"event":"(\w{1,64})","time":"([0-9TZ:.-]{1,32})"'
)


class BrokenError(Exception):
    """The log is not as its writers left it. The message names the first event that shows it."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position


def broken(position: int, body: bytes, what: str) -> BrokenError:
    name = f"the event at position {position}"
    if match := OPENING.match(body):
        writer, seq, event, time = (part.decode() for part in match.groups())
        name += f" ({event} of {time}, writer {writer}, seq {seq})"
    return BrokenError(f"{name} {what}.", position)


def numbered(first: int, last: int) -> str:
    return f"seq {first}" if first == last else f"seq {first} to {last}"


class Walk:
    """Its memory grows with the number of writers, and not with that of events."""

    def __init__(
        self, chains: Chains, keys: Keys, start: LogSummary, kept: LogSummary | None
    ) -> None:
        self.summary = start.copy()
        self.unsigned: dict[str, Row] = {}
        """Each writer's first event after its last signature. Only the start of its body."""
        self._chains = chains
        self._keys = keys
        self._start = start
        self._kept = kept or LogSummary()
        self._digest_then = start.digest if start.count == self._kept.count else None

    def follow(self, rows: Iterable[Row], misread: Mapping[int, str]) -> None:
        summary, unsigned, kept = self.summary, self.unsigned, self._kept
        heads, kept_heads, newest = summary.heads, kept.heads, summary.newest.encode()
        for position, body, stored in rows:
            if position < 1 or (match := OPENING.match(body)) is None:
                raise broken(position, body, "was edited or forged: no gateway writes such a row")
            name, seq, event, time = match.groups()
            if (head := heads.get(writer := name.decode())) is None:
                head = heads[writer] = ChainHead()
            if int(seq) != head.seq + 1:
                raise broken(position, body, self._out_of_turn(writer, head, int(seq), position))
            if sha256(head.hash + body).digest() != stored:
                raise broken(position, body, "was edited or forged: its hash does not match")
            if event == b"checkpoint" or writer == PRUNER:
                self._check_signature(writer, head, position, body)
            elif writer not in unsigned:
                unsigned[writer] = position, match[0], stored
            if misread and position in misread:
                raise broken(position, body, f"was edited: {misread[position]}")
            head.seq += 1
            head.hash = stored
            head.position = summary.position = position
            if (then := kept_heads.get(writer)) and then.seq == head.seq and then.hash != stored:
                what = "or an unsigned one before it was edited: the checkpoint file differs"
                raise broken(position, body, what)
            if time > newest:
                newest = time
            summary.digest = sha256(summary.digest + stored).digest()
            summary.count += 1
            if summary.count == 1:
                summary.log = stored.hex()
            if summary.count == kept.count:
                self._digest_then = summary.digest
        summary.newest = newest.decode()

    def forgery(self, *, at_end: bool) -> BrokenError | None:
        """The first unsigned event that no gateway would have left unsigned."""
        for writer, (position, body, _) in self.unsigned.items():
            head = self.summary.heads[writer]
            if not head.signed and (at_end or not self._chains.has_checkpoint(writer)):
                return broken(position, body, "is forged: its writer has signed nothing")
            if head.final and at_end:
                return broken(position, body, "is forged: its writer had stopped for good")
        return None

    def compare(self) -> None:
        """At the log's end, look for what the checkpoint file has and the log has not."""
        kept, start, now = self._kept, self._start, self.summary
        for writer, then in sorted(kept.heads.items(), key=lambda entry: entry[1].position):
            if (head := now.heads.get(writer)) is None:
                if then.position > start.position:
                    raise BrokenError(
                        f"the writer {writer} was removed: the checkpoint file has its "
                        f"{numbered(1, then.seq)}, up to position {then.position}. Or the file "
                        "is of another log."
                    )
            elif head.seq < then.seq:
                raise BrokenError(
                    f"the end of writer {writer} was cut off after position {head.position}: "
                    f"the checkpoint file also has its {numbered(head.seq + 1, then.seq)}."
                )
        if kept.count and kept.log != now.log:
            raise BrokenError(
                "the log does not start as the checkpoint file says: its start was replaced, its "
                "prune marker is another log's, or the file is."
            )
        if kept.count < start.count:  # Nothing is left to compare, if it was all old enough.
            same = kept.newest <= start.newest
        else:
            same = kept.digest == self._digest_then
        if not same:
            raise BrokenError(
                f"the events up to position {kept.position} are not those of the checkpoint "
                "file: some were put in, reordered across writers, or removed before a prune."
            )

    def _out_of_turn(self, writer: str, head: ChainHead, seq: int, position: int) -> str:
        if seq <= head.seq:
            return f"was replayed or reordered: its writer was already at seq {head.seq}"
        if (later := self._chains.position_of(writer, head.seq + 1)) and later > position:
            return f"was reordered: seq {head.seq + 1} belongs before it, and is at {later}"
        return f"follows a gap: its writer's {numbered(head.seq + 1, seq - 1)} was removed"

    def _check_signature(self, writer: str, head: ChainHead, position: int, body: bytes) -> None:
        try:
            fields = opened(body, self._keys)
        except SignatureError as error:
            raise broken(position, body, str(error)) from None
        if fields["previous"] != head.hash.hex():
            first, start, _ = self.unsigned.get(writer, (position, body, b""))
            raise broken(
                first,
                start,
                f"or a later one of its writer was edited, and the hashes made anew: the "
                f"signature at position {position} is for other events",
            )
        head.signed, head.final = head.seq + 1, fields.get("final") is True
        self.unsigned.pop(writer, None)
