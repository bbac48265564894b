import pytest

from gateway.core.http.traceparent import EXAMPLE
from gateway.grants.records import GrantError
from tests.grants.world import in_a_world

OTHER = f"00-{'ab' * 16}-{'cd' * 8}-00"


@in_a_world
async def test_traceparent_is_stored_moved_and_removed_for_every_worker(world):
    grant, token = await world.a.create(traceparent=f" {EXAMPLE.upper()}\r\n")
    held = await world.b.identify(token)
    assert held.grant.traceparent == world.events[-1][2]["traceparent"] == EXAMPLE
    for given, kept in ((OTHER, OTHER), (None, OTHER), ("", None)):
        await world.a.grants.update(grant.id, actor="ann", traceparent=given, ttl=60)
        await world.b.registry.refresh()
        assert held.grant.traceparent == kept
    with pytest.raises(GrantError, match=r"no W3C traceparent.*such as"):
        await world.a.grants.update(grant.id, actor="ann", traceparent=EXAMPLE[3:35])

    first, _ = await world.a.create(idempotency_key="k", traceparent=EXAMPLE)
    again, _ = await world.a.create(idempotency_key="k", traceparent=OTHER)
    assert again.id == first.id
    assert (await world.b.grants.get(first.id)).traceparent == OTHER
