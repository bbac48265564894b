"""Requests as they happen, for `audit tail` and the live view."""

from gateway.audit.query.cursors import Cursor
from gateway.audit.query.query import Row, joined
from gateway.storage.feed import Feed, Mark
from gateway.storage.interface import Selection

SPAN = 4000
"""How many events one read looks at."""


def poll(feed: Feed, selection: Selection, cursor: str | None, limit: int) -> tuple[list[Row], str]:
    """Up to `limit` requests that were decided or ended after the cursor, and the next cursor.

    The oldest comes first. A request that is seen while it is open comes again when it ends. With
    no cursor there are no rows, and the cursor is the present one. The work is bounded, so no rows
    need not mean that there are no more: an unchanged cursor does.

    Raises ValueError for a bad cursor, and StoreError.
    """
    if limit < 1:
        raise ValueError("the limit must be at least 1.")
    if cursor is None:
        return [], _text(feed.last())
    place = Cursor.parse(cursor)
    place.check(feed)
    end = span_end(feed, place.read.position)
    if end is None:
        return [], cursor
    entries = feed.entries(selection, place.read.position, end.position)
    if len(entries) > limit:
        del entries[limit:]
        end = Mark(entries[-1].position, entries[-1].hash)
    return [joined(entry.body, entry.outcome) for entry in entries], _text(end)


def span_end(feed: Feed, after: int, upto: int = 2**63 - 1) -> Mark | None:
    """The last event of the next read, or None if there is nothing to read."""
    first = feed.next(after)
    if first is None or first.position > upto:
        return None
    return max(first, feed.last(min(first.position + SPAN - 1, upto)))


def _text(read: Mark) -> str:
    return str(Cursor(read, read.position))
