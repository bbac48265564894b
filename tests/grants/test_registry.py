"""Worker `a` makes the changes, and worker `b` serves the sandbox."""

import asyncio

from gateway.grants.records import new_token
from tests.grants.world import OPEN, REPO, allows, in_a_world, refusal, until


@in_a_world
async def test_a_new_grant_works_at_once_and_then_costs_no_round_trip(world):
    assert await world.b.use(new_token()) == "unauthenticated"
    _, token = await world.a.create()
    principal = await world.b.identify(token, "shared.example.com")
    assert allows(principal, "/acme/shop") and not allows(principal, "/beta/shop")
    reads = world.b.database.reads
    assert await world.b.use(token) == await world.b.use(token, "shared.example.com") == "allowed"
    for wrong in (None, "", "password", token + "\n", token[:-1]):
        assert await world.b.use(wrong) == "unauthenticated"
    assert (world.b.database.reads, world.b.database.writes) == (reads, 0)


@in_a_world
async def test_a_source_range_holds_for_token_and_certificate(world):
    _, token = await world.a.create(source="10.1.0.0/16", identity="box")
    for proof in ((token,), (None, "box")):
        for address in ("10.1.2.3", "::ffff:10.1.2.3"):
            assert await world.b.use(*proof, address=address) == "allowed"
        for address in ("10.2.0.1", "::1", ""):
            assert await world.b.use(*proof, address=address) == "unauthenticated"


@in_a_world
async def test_a_token_and_a_certificate_must_agree(world):
    _, named = await world.a.create(identity="spiffe://x/one")
    _, plain = await world.a.create()
    assert await world.b.use(named, "spiffe://x/one") == "allowed"
    assert await world.b.use(named, "two") == "unauthenticated"
    assert await world.b.use(plain, "spiffe://x/one") == "unauthenticated"
    assert await world.b.use(new_token(), "spiffe://x/one") == "unauthenticated"
    assert await world.b.use(plain, "two") == "allowed"
    await world.a.create(identity="two")
    assert await world.b.use(None, "TWO") == "allowed"
    assert await world.b.use(plain, "two") == "unauthenticated"
    assert await world.b.use(None, "two", "spiffe://x/one") == "unauthenticated"


@in_a_world
async def test_an_identity_passes_to_its_next_grant(world):
    first, _ = await world.a.create(identity="box")
    old = await world.b.identify(None, "box")
    await world.a.grants.revoke(first.id, "ann")
    await world.b.registry.refresh()
    assert await world.b.use(None, "box") == "grant_revoked"
    second, _ = await world.a.create(identity="box", tenant="beta")
    assert (await world.b.identify(None, "box")).grant.id == second.id
    assert refusal(old) == "grant_revoked"


@in_a_world
async def test_a_replaced_token_loses_its_open_connections_too(world):
    _, first = await world.a.create(idempotency_key="k")
    old = await world.b.identify(first)
    _, second = await world.a.create(idempotency_key="k")
    assert await world.b.use(second) == "allowed"
    assert await world.b.use(first) == "unauthenticated"
    assert (refusal(old), world.b.told) == ("grant_revoked", [old])


@in_a_world
async def test_a_warm_grant_allows_nothing_until_it_is_updated_and_then_at_once(world):
    grant, token = await world.a.grants.create(actor="pool", idle=2)
    principal = await world.b.identify(token)
    assert refusal(principal) == "no_matching_rule"
    await world.pass_time(6)
    await world.a.grants.update(
        grant.id, policy="repo", tenant="beta", params={"repo": "x"}, actor="ann"
    )
    await world.pass_time(1)
    await principal.confirm()
    assert allows(principal, "/beta/x")
    assert (principal.grant.tenant, principal.grant.params) == ("beta", {"repo": "x"})


@in_a_world
async def test_use_in_any_worker_keeps_a_grant_awake_and_only_resume_wakes_it(world):
    grant, token = await world.a.create(idle=4)
    for worker in (world.a, world.b, world.b):
        await world.pass_time(3)
        assert await worker.use(token) == "allowed"
    principal = await world.b.identify(token)
    principal.requests = 1
    await world.pass_time(8)
    principal.requests = 0
    await world.pass_time(4)
    assert (await world.a.grants.get(grant.id)).state == "active"
    await world.a.grants.update(grant.id, ttl=7200, actor="heartbeat")
    await world.pass_time(1)
    await world.a.grants.update(grant.id, idle=5, actor="ann")
    assert await world.b.use(token) == "grant_suspended"
    await world.pass_time(7)
    await world.a.grants.resume(grant.id, "ann")
    await world.pass_time(2)
    assert await world.b.use(token) == "allowed"
    assert [each for each in world.history(grant) if "susp" in each[0]] == [
        ("grant_suspended", "idle")
    ]


@in_a_world
async def test_a_grant_expires_with_no_sweeper_and_is_recorded_once_with_two(world):
    grant, token = await world.a.create(ttl=10)
    principal = await world.b.identify(token)
    principal.requests = 1
    world.now += 10
    world.b.registry.end_expired_streams()
    assert (refusal(principal), world.b.told) == ("grant_expired", [principal])
    assert await world.a.use(token) == "grant_expired"
    await world.pass_time(2)
    assert world.history(grant)[1:] == [("grant_expired", "clock")]


@in_a_world
async def test_none_of_many_concurrent_revocations_is_missed(world):
    made = [await world.a.create() for _ in range(30)]
    authorities = [await world.b.identify(token) for _, token in made]
    workers = (world.a, world.b) * 15
    revoking = asyncio.gather(
        *(w.grants.revoke(grant.id, "ann") for w, (grant, _) in zip(workers, made, strict=True))
    )
    while not revoking.done():
        await world.b.registry.refresh()
    await revoking
    await world.b.registry.refresh()
    assert {(refusal(each), each.credentials.closed) for each in authorities} == {
        ("grant_revoked", 1)
    }
    assert len(world.b.told) == 30


@in_a_world
async def test_a_process_that_stood_still_reads_before_it_allows(world):
    grant, token = await world.a.create()
    principal = await world.b.identify(token)
    await world.a.grants.revoke(grant.id, "ann")
    world.now += 2
    (denial,) = await asyncio.gather(principal.confirm(), return_exceptions=True)
    assert denial.reason == "grant_revoked"


@in_a_world
async def test_an_unreadable_store_ends_streams_and_recovers_with_what_it_missed(world):
    (_, token), (other, others_token) = await world.a.create(), await world.a.create()
    principal, revoked = await world.b.identify(token), await world.b.identify(others_token)
    principal.requests = 1
    running = asyncio.create_task(world.b.registry.run())
    world.b.database.down = True
    assert await world.b.use(new_token()) == "store_unavailable"
    await until(lambda: world.b.told)
    assert (refusal(principal), world.b.told) == ("store_unavailable", [principal])
    await world.a.grants.revoke(other.id, "ann")
    world.b.database.down = False
    await until(lambda: world.b.registry.readable)
    assert (await world.b.use(token), refusal(revoked)) == ("allowed", "grant_revoked")
    running.cancel()


@in_a_world
async def test_wrong_tokens_are_looked_up_hundreds_at_a_time(world):
    _, token = await world.a.create()
    await world.b.registry.refresh()
    tokens = [*(new_token() for _ in range(1999)), token]
    outcomes = await asyncio.gather(*map(world.b.use, tokens))
    assert outcomes == ["unauthenticated"] * 1999 + ["allowed"]
    assert world.b.database.reads == 5
    world.b.registry.close()
    assert len(world.b.told) == 1


@in_a_world
async def test_ended_and_unused_grants_are_forgotten_but_not_connected_ones(world):
    made = [await world.a.create() for _ in range(3)]
    ended, unused, connected = [await world.b.identify(token) for _, token in made]
    connected.connections = 1
    await world.b.grants.revoke(ended.grant.id, "ann")
    await world.b.registry.refresh()
    for seconds, forgotten in ((11, [ended]), (900, [unused])):
        world.now += seconds
        world.b.told.clear()
        world.b.registry.tidy()
        assert world.b.told == forgotten
    assert [each.credentials.closed for each in (ended, unused, connected)] == [1, 1, 0]
    assert refusal(unused) == "store_unavailable"
    assert [await world.b.use(token) for _, token in made] == ["grant_revoked", *["allowed"] * 2]


@in_a_world
async def test_a_reload_rebinds_the_busy_first_and_the_rest_when_used(world):
    busy, quiet = [await world.b.identify((await world.a.create())[1]) for _ in range(2)]
    busy.requests = 1
    (world.directory / "repo.yaml").write_text(REPO.replace('"/$', '"/v2/$'))
    world.b.reload()
    await world.b.registry.rebind()
    assert world.b.told == [busy]
    assert allows(busy, "/v2/acme/shop") and allows(quiet, "/acme/shop")
    await quiet.confirm()
    assert not allows(quiet, "/acme/shop")


@in_a_world
async def test_a_policy_that_is_gone_or_no_longer_binds_allows_nothing_until_it_is_back(world):
    principal = await world.b.identify((await world.a.create())[1])
    file = world.directory / "repo.yaml"
    for spoil in (file.unlink, lambda: file.write_text(OPEN)):
        spoil()
        world.b.reload()
        assert refusal(principal) == "no_matching_rule"
        assert not allows(principal, "/acme/shop")
        file.write_text(REPO)
        world.b.reload()
        principal.check()
        assert allows(principal, "/acme/shop")


@in_a_world
async def test_a_bug_in_binding_denies_and_does_not_stop_a_reload(world):
    principal = await world.b.identify((await world.a.create())[1])
    principal.requests = 1
    world.b.policy_directory.bind = lambda *_: 1 / 0
    (world.directory / "repo.yaml").write_text(REPO + "# changed")
    world.b.reload()
    await world.b.registry.rebind()
    assert (refusal(principal), world.b.told) == ("no_matching_rule", [principal])
