"""What a log amounts to up to some position. Prune markers and checkpoint files both hold one."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

PRUNER = "prune"
"""The writer of all prune markers. Since they form one chain, only one prune can go next."""


@dataclass(slots=True)
class ChainHead:
    """A writer's last event so far."""

    seq: int = 0
    hash: bytes = bytes(32)
    position: int = 0
    signed: int = 0
    """The `seq` of its last signed event."""
    final: bool = False


@dataclass(slots=True)
class LogSummary:
    log: str = ""
    """The hash of the log's very first event, which tells it from other logs with the same key."""
    position: int = 0
    count: int = 0
    """Pruned events included."""
    digest: bytes = bytes(32)
    """Chains the hashes of all those events, across writers."""
    newest: str = ""
    heads: dict[str, ChainHead] = field(default_factory=dict)

    def copy(self) -> Self:
        return replace(self, heads={name: replace(head) for name, head in self.heads.items()})

    def fields(self) -> dict[str, object]:
        return {
            "log": self.log,
            "through": self.position,
            "count": self.count,
            "digest": self.digest.hex(),
            "newest": self.newest,
            "heads": {
                name: [head.seq, head.hash.hex(), head.position, head.signed, head.final]
                for name, head in self.heads.items()
            },
        }

    @classmethod
    def parse(cls, fields: Any) -> Self:
        """Raises ValueError."""
        try:
            heads = {
                _text(name, r"[\w-]{1,64}"): ChainHead(
                    _number(seq), _hash(digest), _number(position), _number(signed), final is True
                )
                for name, (seq, digest, position, signed, final) in fields["heads"].items()
            }
            return cls(
                _text(fields["log"], "([0-9a-f]{64})?"),
                _number(fields["through"]),
                _number(fields["count"]),
                _hash(fields["digest"]),
                _text(fields["newest"], r"[0-9TZ:.-]{0,32}"),
                heads,
            )
        except (KeyError, TypeError, AttributeError):
            raise ValueError("a field is missing or of the wrong type") from None


def _text(value: str, pattern: str) -> str:
    if not re.fullmatch(pattern, value, re.ASCII):
        raise ValueError(f"the text {value!r:.70} is not as it was written")
    return value


def _hash(value: str) -> bytes:
    return bytes.fromhex(_text(value, "[0-9a-fA-F]{64}"))


def _number(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise ValueError(f"{value!r:.30} stands where a whole number belongs")
    return value
