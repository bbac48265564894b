"""The table `outbox`: events that committed with their change, and wait for the audit log."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gateway.storage.database import Connection
from gateway.storage.interface import Event


class OutboxRow(NamedTuple):
    writer: str
    seq: int
    body: str
    hash: bytes


def add(db: Connection, writer: str, seq: int, created: float, event: Event) -> None:
    insert = "INSERT INTO outbox (writer, seq, created, body, hash) VALUES (?, ?, ?, ?, ?)"
    db.execute(insert, (writer, seq, created, *event))


def has(db: Connection, writer: str, seq: int, digest: bytes) -> bool:
    find = "SELECT 1 FROM outbox WHERE writer = ? AND seq = ? AND hash = ?"
    return bool(db.execute(find, (writer, seq, digest)).fetchone())


def oldest(
    db: Connection, writer: str | None, before: float, left_out: Sequence[str], limit: int
) -> list[OutboxRow]:
    """This writer's events, and those of others from before that time."""
    found = db.execute(
        "SELECT writer, seq, body, hash FROM outbox WHERE (writer = ? OR created < ?)"
        f"{' AND writer <> ?' * len(left_out)} ORDER BY created, writer, seq LIMIT {limit:d}",
        (writer, before, *left_out),
    )
    return list(map(OutboxRow._make, found.fetchall()))


def delete(db: Connection, last_seqs: Mapping[str, int]) -> None:
    for pair in sorted(last_seqs.items()):
        db.execute("DELETE FROM outbox WHERE writer = ? AND seq <= ?", pair)
