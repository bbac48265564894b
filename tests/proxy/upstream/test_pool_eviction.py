"""Which idle connections the pool gives up."""

import asyncio
from dataclasses import dataclass
from time import monotonic

import pytest

from gateway.proxy.upstream import pool


@dataclass
class Connection:
    idle_since: float | None
    is_dead: bool = False
    has_room: bool = True

    def close(self):
        self.is_dead = True


def key(grant):
    return pool.Key(str(grant), "https", "example.com", 443, frozenset(), False)


@pytest.mark.anyio
@pytest.mark.parametrize("order", [1, -1])
async def test_a_full_pool_closes_the_connections_that_were_idle_longest(order):
    connections = {age: Connection(monotonic() - age) for age in (60, 9, 6, 3, 0)} | {
        "busy": Connection(None)
    }
    kept = pool.Pool(most_idle=2, sweep_interval=0)
    for name, connection in list(connections.items())[::order]:
        kept.add(key(name), connection)
    while not connections[60].is_dead:
        await asyncio.sleep(0)
    assert [name for name, connection in connections.items() if not connection.is_dead] == [
        3,
        0,
        "busy",
    ]
    assert [name for name in connections if kept.find(key(name))] == [3, 0, "busy"]
    kept.close()
