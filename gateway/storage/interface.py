"""What the rest of the gateway may ask of any database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

DECISIONS = ("allow", "deny", "report")

type Event = tuple[str, bytes]
"""An event's exact text, and its hash."""

type Value = str | float | None

type Place = tuple[str, int]
"""An event's time and position, which together order a list."""


class Store(Protocol):
    """Appends are all or nothing, and one caller makes them one at a time."""

    def append_now(self, events: Sequence[Event]) -> bool:
        """Commit, or return False with nothing done if that could mean waiting.

        This is the only method that may be called on the event loop.
        """

    def append(self, events: Sequence[Event], timeout: float) -> None:
        """Commit, waiting up to `timeout` seconds for a lock.

        After a StoreError the events may still have been stored: `holds` tells.
        """

    def holds(self, writer: str, seq: int) -> bool: ...

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str
    """`*` stands for any text. No other character is special."""


@dataclass(frozen=True, slots=True)
class Prefix:
    text: str


@dataclass(frozen=True, slots=True)
class OriginMatch:
    """A host together with a scheme, a port or both."""

    host: str | Pattern
    scheme: str | None
    port: int | None


type Match = Value | Pattern | Prefix | OriginMatch
"""What a field is held against. None stands for no value."""

type Operator = Literal["!=", "<", "<=", ">", ">="]


@dataclass(frozen=True, slots=True)
class Selection:
    """Records that have one of the listed matches in each field, and pass every comparison."""

    where: Mapping[str, Sequence[Match]] = field(default_factory=dict)
    since: str | None = None
    """Inclusive, as is `until`, and in the stored form."""
    until: str | None = None
    limit: int | None = None
    comparisons: Sequence[tuple[str, Operator, Match]] = ()
    """`!=` holds wherever the match does not. The others take a number."""
    tenant: str | None = None
    """Confines the rest: only this tenant's records, whatever the filters say."""
    after: Place | None = None
    """Only records that come after this one, newest first."""
