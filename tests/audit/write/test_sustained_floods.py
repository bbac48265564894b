"""However a grant floods, a day adds a bounded number of rows, and every denial is in them."""

import asyncio
import json
from datetime import datetime

import pytest

from gateway.audit.write.denial_suppressor import DenialSuppressor
from gateway.core.errors import Reason
from gateway.core.values import Decision, Grant
from tests.audit.flooded_day import DAY, REASONS, START
from tests.audit.kit import DENY, SkippingLoop, decide, recording, rows, until, verified
from tests.grants.world import in_a_world


def flooded(tally, denials_in, seconds, reasons=REASONS[:1], hosts=1, grant="g"):
    """How many denials there were, how many got a row, and each count with when it came."""
    sent, single, counts = 0, 0, []
    for now in range(START, START + seconds):
        for _ in range(denials_in(now - START)):
            sent += 1
            if tally.within_rate(grant, "192.0.2.1", now):
                single += 1
            else:
                tally.count(grant, '"a":1', reasons[sent % len(reasons)], f"h{sent % hosts}", now)
        counts += [(now, draft) for draft in tally.report(now)]
    counts += [(now, draft) for draft in tally.report()]
    return sent, single, [(now, json.loads(draft)) for now, draft in counts]


@pytest.mark.parametrize(
    ("denials_in", "seconds", "reasons", "hosts", "longest_wait"),
    [
        (lambda second: 0 if second % 200 else 150, DAY, REASONS, 997, 300),
        # Once the allowance is spent, a faster flood only makes the counts larger.
        (lambda second: 99 if second < 200 else 1, 3000, REASONS[:1], 1, 6),
        (lambda second: 200 if second < 200 else 1, 3000, REASONS[:1], 997, 66),
    ],
    ids=["a day of bursts of every reason", "under the rate", "many hosts"],
)
def test_a_flood_adds_few_rows_and_all_of_it_is_in_them(
    denials_in, seconds, reasons, hosts, longest_wait
):
    sent, single, counts = flooded(DenialSuppressor(100), denials_in, seconds, reasons, hosts)
    assert -50 < single - 15_000 * (1 + seconds / DAY) <= 0
    assert len(counts) <= 1000 + seconds / 6 + 10 + len(REASONS)
    assert single + sum(count["details"]["count"] for _, count in counts) == sent
    waits = [now - datetime.fromisoformat(count["time"]).timestamp() for now, count in counts]
    assert max(waits) <= longest_wait


def test_steady_denials_with_a_burst_each_hour_are_all_recorded_singly():
    tally, bursts = DenialSuppressor(100), [s for s in range(DAY) if s % 3600 in range(1, 6)]
    seconds = sorted([*range(0, DAY, 10), *bursts * 100])
    assert len(seconds) > 20_000
    assert all(tally.within_rate("g", "", START + second) for second in seconds)


@pytest.mark.parametrize(
    ("per_second", "per_day", "recorded"), [(120, None, 18_000), (120, 7, 7), (80, None, 15_000)]
)
def test_the_allowance_rises_with_the_rate_unless_it_is_set(per_second, per_day, recorded):
    _, single, _ = flooded(DenialSuppressor(per_second, per_day), lambda second: per_second, 200)
    assert single == pytest.approx(recorded, rel=0.01)


def test_each_grant_has_its_own_allowance_which_outlasts_a_pause_and_a_clock_set_back():
    tally = DenialSuppressor(100, 24)

    def recorded(grant, hour):
        list(tally.report(START + hour * 3600))
        return sum(tally.within_rate(grant, "", START + hour * 3600) for _ in range(50))

    assert [recorded("a", 0), recorded("b", 0), recorded("a", 2.5)] == [24, 24, 2]
    assert [recorded("a", -100), recorded("a", -99), recorded("a", 500)] == [0, 1, 24]


def test_strangers_have_a_daily_allowance_too():
    assert flooded(DenialSuppressor(100, 30), lambda second: 1, 180, grant="")[1] == 30


def test_counts_that_wait_are_stored_when_their_grant_ends_and_at_a_stop(tmp_path):
    file, other = tmp_path / "gateway.db", Grant("other", "acme")

    def totals():
        counted = [(e["grant"], e["details"]["count"]) for e in verified(file, "denials_counted")]
        return [sum(count for whose, count in counted if whose == g) for g in ("g1", "other")]

    async def run():
        async with recording(file, denials_per_day=1, clock=lambda: START, timeout=60) as log:
            for _ in range(1101):
                await decide(log, DENY)
                await decide(log, DENY, other)
                await asyncio.get_running_loop().skip_a_second()
            await until(lambda: totals() == [1000, 1000])
            log.grant_ended("g1")
            await until(lambda: totals() == [1100, 1000])
            await decide(log, DENY)

    asyncio.run(run(), loop_factory=SkippingLoop)
    assert totals() == [1101, 1100]
    assert len(verified(file, "decision")) == 2


def test_denials_that_report_mode_lets_through_are_all_recorded_singly(tmp_path):
    file, let_through = tmp_path / "gateway.db", Decision(Reason.NO_MATCHING_RULE, enforced=False)

    async def run():
        async with recording(file, denials_per_day=1, clock=lambda: START, timeout=60) as log:
            for decision in (let_through, DENY, DENY, let_through, let_through):
                await decide(log, decision)

    asyncio.run(run())
    assert sorted(row["enforced"] for row in rows(file) if row["method"]) == [0, 0, 0, 1]


@in_a_world
async def test_a_worker_hears_of_a_grant_that_another_has_ended(world):
    ended = []
    world.b.registry.on_ended = ended.append
    grant, token = await world.a.create()
    await world.b.identify(token)
    await world.a.grants.revoke(grant.id, "ann")
    await world.b.registry.refresh()
    assert ended == [grant.id]
