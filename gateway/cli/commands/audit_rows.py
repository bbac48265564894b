"""Audit rows as a table shows them."""

from collections.abc import Iterable, Iterator

from gateway.audit.query.query import Row
from gateway.core.http.hosts import join_authority
from gateway.core.values import DEFAULT_PORTS


def to_the_second(row: Row) -> Row:
    return {**row, "time": f"{str(row['time'])[:19]}Z"}


def for_table(rows: Iterable[Row]) -> Iterator[Row]:
    for row in map(to_the_second, rows):
        host, port, scheme, details = row["host"], row["port"], str(row["scheme"]), row["details"]
        if host and isinstance(port, int):
            # As a policy would name it.
            shown = join_authority(str(host), None if port == DEFAULT_PORTS.get(scheme) else port)
            row["host"] = shown if scheme == "https" else f"{scheme}://{shown}"
        if isinstance(details, dict):
            row["detail"] = details.get("detail")
            if "path" in details.get("truncated", ()):
                row["path"] = f"(cut) {row['path']}"
            if "count" in details:
                row["path"] = f"({details['count']} counted, not recorded singly)"
        yield row
