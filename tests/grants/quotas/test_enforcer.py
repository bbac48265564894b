"""Each Meter has a connection of its own to the database, as each process has."""

import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from gateway.core.errors import Denial, Reason
from gateway.core.values import Grant, Quota
from gateway.grants.quotas.enforcer import QuotaEnforcer
from gateway.grants.store import Grants
from gateway.storage.errors import StoreError
from tests.audit.changes import Noted

GRANT = Grant("g1", "acme")
MIB = 1024 * 1024


class Watched:
    def __init__(self, database):
        self.database = database
        self.transactions = 0
        self.down = False
        self.delay = 0

    async def transaction(self, work):
        self.transactions += 1
        if self.down:
            raise StoreError("down")
        return await self.database.transaction(lambda db: (work(db), time.sleep(self.delay))[0])


class Fleet:
    def __init__(self, database):
        self.now = 1_800_000_000.0
        self.databases = []
        self.tasks = []
        self._database = database

    @property
    def transactions(self):
        return sum(database.transactions for database in self.databases)

    def start(self, *, skew=0, running=True):
        self.databases.append(Watched(self._database.open(timeout=60)))
        enforcer = QuotaEnforcer(self.databases[-1], lambda: self.now + skew)
        if running:
            self.tasks.append(asyncio.create_task(enforcer.run()))
        return enforcer


@asynccontextmanager
async def fleet_on(database):
    fleet = Fleet(database)
    try:
        async with asyncio.timeout(120):
            yield fleet
    finally:
        for task in fleet.tasks:
            task.cancel()
        for watched in fleet.databases:
            await watched.database.close()


@pytest.fixture
def run(database):
    async def within(scenario):
        async with fleet_on(database) as fleet:
            await scenario(fleet)

    return lambda scenario: asyncio.run(within(scenario))


async def refusal(enforcer, *quotas, grant=GRANT, size=None):
    try:
        (await enforcer.admit(grant, quotas, size)).close()
    except Denial as denial:
        return denial
    return None


async def reason(enforcer, *quotas, **options):
    denial = await refusal(enforcer, *quotas, **options)
    return denial.reason if denial else Reason.ALLOWED


async def send(enforcer, quotas, direction, chunks):
    """How many bytes passed."""
    passed = 0
    try:
        reservation = await enforcer.admit(GRANT, quotas, None)
        try:
            for chunk in chunks:
                await reservation.spend(direction, chunk)
                passed += chunk
                await asyncio.sleep(0)
        finally:
            reservation.close()
    except Denial as denial:
        assert denial.reason is Reason.BUDGET_EXHAUSTED
    return passed


def test_budget_of_100_admits_exactly_100_of_1000_in_few_transactions(run):
    async def scenario(fleet):
        enforcers, quota = [fleet.start(), fleet.start()], Quota("q", requests=100)
        for watched in fleet.databases:  # Slow commits, so that the two overlap.
            watched.delay = 0.3
        reasons = await asyncio.gather(*(reason(enforcers[n % 2], quota) for n in range(1000)))
        assert Counter(reasons) == {Reason.ALLOWED: 100, Reason.BUDGET_EXHAUSTED: 900}
        assert fleet.transactions == 2

    run(scenario)


@pytest.mark.parametrize("limit", [{"requests": 1}, {"rate": (1, 60)}, {"upload": 15}], ids="".join)
def test_flood_of_refused_requests_costs_few_transactions(run, limit):
    async def scenario(fleet):
        enforcer, quota = fleet.start(), Quota("q", **limit)
        assert await send(enforcer, [quota], "upload", [10]) == 10
        for _ in range(500):
            assert await refusal(enforcer, quota, size=10)
        assert fleet.transactions < 10

    run(scenario)


def test_timeout_alone_costs_no_round_trip(run):
    async def scenario(fleet):
        assert await send(fleet.start(), [Quota("q", timeout=5)], "download", [MIB]) == MIB
        assert fleet.transactions == 0

    run(scenario)


def test_retry_after_is_neither_early_nor_late_for_all_rates_together(run):
    async def scenario(fleet):
        one, other = fleet.start(), fleet.start()
        quotas = Quota("fast", rate=(3, 1)), Quota("slow", "rule", rate=(3, 60))
        assert [await refusal(one, *quotas) for _ in range(3)] == [None] * 3
        denial = await refusal(other, *quotas)
        assert (denial.reason, denial.rule) == (Reason.RATE_LIMITED, "rule")
        assert denial.retry_after == pytest.approx(20)
        fleet.now += 19.9
        assert (await refusal(one, *quotas)).retry_after == pytest.approx(0.1, abs=1e-3)
        fleet.now += 0.1
        assert await refusal(one, *quotas) is None
        assert await reason(other, *quotas) is Reason.RATE_LIMITED

    run(scenario)


def test_long_pause_saves_up_no_more_than_one_burst(run):
    async def scenario(fleet):
        enforcer, quota = fleet.start(), Quota("q", rate=(7, 1))
        await refusal(enforcer, quota)
        fleet.now += 3600
        assert [await reason(enforcer, quota) for _ in range(20)].count(Reason.ALLOWED) == 7

    run(scenario)


def test_replicas_whose_clocks_differ_gain_nothing_by_taking_turns(run):
    async def scenario(fleet):
        enforcers, quota = [fleet.start(skew=5), fleet.start()], Quota("q", rate=(4, 4))
        reasons = [await reason(enforcers[n % 2], quota) for n in range(20)]
        assert reasons.count(Reason.ALLOWED) == 4

    run(scenario)


def test_spent_budget_is_told_before_a_rate_since_waiting_will_not_help(run):
    async def scenario(fleet):
        enforcer, quota = fleet.start(), Quota("q", rate=(1, 60), requests=1)
        await refusal(enforcer, quota)
        denial = await refusal(enforcer, quota)
        assert (denial.reason, denial.retry_after) == (Reason.BUDGET_EXHAUSTED, None)

    run(scenario)


def test_request_that_one_quota_refuses_counts_against_none(run):
    async def scenario(fleet):
        enforcer, wide = fleet.start(), Quota("wide", requests=3)
        narrow = Quota("narrow", requests=1)
        await asyncio.gather(*(refusal(enforcer, wide, narrow) for _ in range(5)))
        assert await refusal(enforcer, wide, Quota("bytes", upload=5), size=6)
        assert [await reason(enforcer, wide) for _ in range(5)].count(Reason.ALLOWED) == 2

    run(scenario)


@pytest.mark.parametrize(("per", "shared"), [("grant", False), ("tenant", True)])
def test_counts_are_a_grants_or_its_tenants(run, per, shared):
    async def scenario(fleet):
        enforcer, quota = fleet.start(), Quota("q", per=per, requests=1)
        assert await refusal(enforcer, quota) is None
        assert bool(await refusal(enforcer, quota, grant=Grant("g2", "acme"))) is shared
        assert await refusal(enforcer, quota, grant=Grant("g3", "g1")) is None

    run(scenario)


def test_changed_limit_holds_at_once_against_what_was_used(run):
    async def scenario(fleet):
        enforcer, before = fleet.start(), Quota("q", requests=1, rate=(1, 86400))
        assert [bool(await refusal(enforcer, before)) for _ in range(2)] == [False, True]
        fleet.now += 1
        after = Quota("q", requests=3, rate=(100, 1))
        assert [bool(await refusal(enforcer, after)) for _ in range(3)] == [False, False, True]

    run(scenario)


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_streams_on_two_processes_pass_the_total_and_no_more(run, direction):
    async def scenario(fleet):
        enforcers, quotas = [fleet.start(), fleet.start()], [Quota("q", **{direction: 50 * MIB})]
        streams = (send(enforcers[n % 2], quotas, direction, [MIB // 16] * 400) for n in range(6))
        assert sum(await asyncio.gather(*streams)) == 50 * MIB
        assert fleet.transactions < 100

    run(scenario)


def test_many_small_requests_that_just_fit_all_pass(run):
    async def scenario(fleet):
        enforcers, quotas = [fleet.start(), fleet.start()], [Quota("q", download=50_000)]
        requests = (send(enforcers[n % 2], quotas, "download", [100]) for n in range(500))
        assert await asyncio.gather(*requests) == [100] * 500
        assert await reason(enforcers[0], *quotas) is Reason.BUDGET_EXHAUSTED

    run(scenario)


def test_what_an_idle_stream_holds_goes_to_the_process_that_needs_it(run):
    async def scenario(fleet):
        quotas = [Quota("q", upload=1000)]
        idle = await fleet.start().admit(GRANT, quotas, None)
        await idle.spend("upload", 1)
        assert await send(fleet.start(), quotas, "upload", [999, 1]) == 999

    run(scenario)


def test_bytes_that_one_total_refuses_are_spent_from_none(run):
    async def scenario(fleet):
        enforcer, wide = fleet.start(), Quota("wide", upload=100)
        assert await send(enforcer, [wide, Quota("narrow", upload=50)], "upload", [40, 40]) == 40
        assert await send(enforcer, [wide], "upload", [60, 1]) == 60

    run(scenario)


def test_known_length_over_the_remainder_is_refused_and_a_restart_loses_nothing(run):
    async def scenario(fleet):
        first, quota = fleet.start(running=False), Quota("q", upload=1000)
        await send(first, [quota], "upload", [400])
        await first.close()
        second = fleet.start()
        assert await reason(second, quota, size=601) is Reason.BUDGET_EXHAUSTED
        assert await reason(second, quota, size=600) is Reason.ALLOWED
        assert await send(second, [quota], "upload", [600, 1]) == 600

    run(scenario)


def test_loan_of_a_process_that_died_counts_as_spent(run):
    async def scenario(fleet):
        quotas = [Quota("q", upload=1000)]
        await send(fleet.start(running=False), quotas, "upload", [200])
        fleet.now += 60
        assert await send(fleet.start(), quotas, "upload", [100] * 10) == 600

    run(scenario)


def test_sweep_drops_only_the_counts_of_grants_that_have_ended(run):
    async def scenario(fleet):
        enforcer, quotas = (
            fleet.start(),
            [Quota("q", requests=1), Quota("q", None, "tenant", None, 9)],
        )
        grants = Grants(fleet.databases[0].database, None, Noted(fleet.databases[0].database))
        ended, live = [(await grants.create(actor="test"))[0].id for _ in range(2)]
        for name in (ended, live, "unstored"):
            await refusal(enforcer, *quotas, grant=Grant(name, "acme"))
        await grants.revoke(ended, "test")
        await enforcer.sweep()
        query = "SELECT grant_id FROM counters"
        rows = await fleet.databases[0].transaction(lambda db: db.execute(query).fetchall())
        assert {name for (name,) in rows} == {live, "unstored", None}

    run(scenario)


def test_failed_database_denies_and_then_recovers_with_nothing_lost(run):
    async def scenario(fleet):
        enforcer, quota = fleet.start(running=False), Quota("q", requests=2, upload=1000)
        await send(enforcer, [quota], "upload", [100])
        fleet.databases[0].down = True
        assert await reason(enforcer, quota) is Reason.STORE_UNAVAILABLE
        assert await reason(enforcer, quota, size=900) is Reason.STORE_UNAVAILABLE
        fleet.databases[0].down = False
        assert await send(enforcer, [quota], "upload", [900, 1]) == 900

    run(scenario)
