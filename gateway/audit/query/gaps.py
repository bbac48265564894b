"""Why a query may have missed what happened, so that no rows is not taken for no requests."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from gateway.audit.query import events
from gateway.storage.interface import OriginMatch, Pattern, Selection
from gateway.storage.sql_reader import AuditReader

# What a denial's own row would have, and a count of denials lacks.
_NOT_COUNTED = frozenset(
    {"id", "client_address", "rule", "method", "scheme", "port", "path", "query_keys"}
    | {"approval", "details", "trace_id"}
)


def in_filters(selection: Selection) -> Iterator[str]:
    """A note for each field with a value that looks like a mistake."""

    def given(name: str) -> list[str]:
        values = selection.where.get(name, ())
        return [v.text if isinstance(v, Pattern) else str(v or "") for v in values]

    for name in ("tenant", "grant", "id", "trace_id"):
        if "" in given(name):
            yield f"An empty {name} asks for rows that have none. Is a shell variable unset?"
    paths = [path for path in given("path") if path]
    if not all(path.startswith(("/", "*")) for path in paths):
        yield "A path starts with /, and matches only whole. * stands for any text."


def pruned(reader: AuditReader, since: datetime | None) -> Iterator[str]:
    """A note if pruning has removed part of the time asked for."""
    for marker in events.rows(reader, events.select(["prune_started"], (), since, None, 1)):
        try:
            before = datetime.fromisoformat(str(marker.get("before")))
            if since is None or since < before:
                yield f"Events from before {before:%Y-%m-%dT%H:%M:%SZ} have been pruned."
        except (ValueError, TypeError):
            return  # A forged marker is for `audit verify` to name.


def counted(reader: AuditReader, selection: Selection) -> Iterator[str]:
    """A note if denials that were only counted might have matched, had they rows of their own."""

    def is_kept(name: str) -> bool:
        return name in ("details.count", "details.until") or name.split(".")[0] not in _NOT_COUNTED

    if "id" in selection.where and any(reader.requests(replace(selection, limit=1))):
        return
    where = {name: matches for name, matches in selection.where.items() if is_kept(name)}
    # A count may have no host, and an older one has no status.
    for name in where.keys() & {"host", "status"}:
        where[name] = [*(m.host if isinstance(m, OriginMatch) else m for m in where[name]), None]
    wider = replace(
        selection, where=where, comparisons=[c for c in selection.comparisons if is_kept(c[0])]
    )
    hidden = 0
    if where != selection.where or len(wider.comparisons) < len(selection.comparisons):
        hidden = reader.counted(wider) - reader.counted(selection)
    others = [c for c in wider.comparisons if c[0] != "status" or c[1] == "!="]
    if others != wider.comparisons:
        hidden += reader.counted(
            replace(wider, where={**where, "status": [None]}, comparisons=others)
        )
    if hidden > 0:
        yield (
            f"Counts may hide a match: in a flood, {hidden} denials were only counted, without a "
            "field that this query filters on. The filter 'details.count!=' lists the counts."
        )
