"""Workers that share a database, a directory of policies and a clock that the test moves."""

import asyncio
import functools
import inspect

import pytest

from gateway.core.errors import Denial
from gateway.core.values import Limits, Request
from gateway.grants.policy_directory import PolicyDirectory
from gateway.grants.principal import ClientCredentials
from gateway.grants.registry import GrantRegistry
from gateway.grants.store import Grants
from gateway.storage.errors import StoreError
from tests.audit.changes import Noted

REPO = """
version: 1
params: {repo: {}}
allow:
  - hosts: [api.example.com]
    paths: ["/${tenant}/${repo}"]
"""
OPEN = "version: 1\nallow:\n  - hosts: [open.example.com]\n"


class Watched:
    def __init__(self, database):
        self.database = database
        self.reads = self.writes = 0
        self.down = False

    async def read(self, work):
        self.reads += 1
        if self.down:
            raise StoreError("down")
        return await self.database.read(work)

    async def transaction(self, work):
        self.writes += 1
        if self.down:
            raise StoreError("down")
        return await self.database.transaction(work)


class NotedCredentials:
    closed = 0
    mints = False

    def use(self, credentials, tenant=""):
        pass

    def close(self):
        self.closed += 1


class Worker:
    def __init__(self, world):
        self.database = Watched(world.database.open(timeout=30))
        self.policy_directory = PolicyDirectory(
            world.directory, None, (), Limits(), sleep=lambda _: None
        )
        self.told = []
        self.changes = Noted(self.database, world.record)
        shared = self.database, self.policy_directory
        self.grants = Grants(*shared, self.changes, world.clock)
        self.registry = GrantRegistry(
            *shared, NotedCredentials, self.told.append, self.changes, world.clock
        )

    async def create(self, **fields):
        usual = {"policy": "repo", "tenant": "acme", "params": {"repo": "shop"}, "actor": "ann"}
        return await self.grants.create(**usual | fields)

    async def identify(self, token=None, *names, address="127.0.0.1"):
        given = None if token is None else token.encode()
        return await self.registry.identify(ClientCredentials(address, given, names))

    async def use(self, *credentials, **where):
        """The reason that a request would get, short of the policy."""
        try:
            await (await self.identify(*credentials, **where)).confirm()
        except Denial as denial:
            return denial.reason
        return "allowed"

    def reload(self):
        for _ in range(2):
            self.policy_directory.apply(self.policy_directory.look(), lambda *_, **__: None)


class World:
    def __init__(self, database, directory):
        self.database = database
        self.directory = directory
        self.now = 1_800_000_000.0
        self.events = []
        (directory / "repo.yaml").write_text(REPO)
        (directory / "open.yaml").write_text(OPEN)
        self.a, self.b = Worker(self), Worker(self)

    def clock(self):
        return self.now

    def record(self, event, *, actor, **fields):
        self.events.append((event, actor, fields))

    def history(self, grant):
        return [(name, actor) for name, actor, fields in self.events if fields["grant"] == grant.id]

    async def pass_time(self, seconds):
        """Both workers do their chores each second of it."""
        for _ in range(seconds):
            self.now += 1
            await asyncio.gather(*(each.registry.write_and_sweep() for each in (self.a, self.b)))


def in_a_world(test):
    """Runs an async test, with a World for its first argument, on each kind of database."""

    async def run(database, tmp_path, **others):
        world = World(database, tmp_path)
        try:
            await test(world, **others)
        finally:
            await asyncio.gather(*(each.database.database.close() for each in (world.a, world.b)))

    @functools.wraps(test)
    def wrapper(**fixtures):
        asyncio.run(run(**fixtures))

    names = ["database", "tmp_path", *list(inspect.signature(test).parameters)[1:]]
    kind = inspect.Parameter.KEYWORD_ONLY
    wrapper.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    return wrapper


def allows(principal, path, host="api.example.com"):
    return principal.policy.decide(Request("GET", "https", host, 443, path)).allowed


def refusal(principal):
    with pytest.raises(Denial) as caught:
        principal.check()
    return caught.value.reason


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)
