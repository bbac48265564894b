import asyncio
import socket

import pytest

from gateway.core.errors import Denial
from gateway.proxy.upstream.resolver import Resolver


class Names:
    def __init__(self, *answers):
        self.answers, self.asked, self.now = list(answers), 0, 0.0
        self.takes = 0
        self.resolver = Resolver(0.05, self.lookup, lambda: self.now)

    async def lookup(self, host):
        self.asked += 1
        self.now += self.takes
        await asyncio.sleep(0)
        answer = self.answers.pop(0)
        if answer is None:
            await asyncio.Event().wait()
        if isinstance(answer, Exception):
            raise answer
        return answer


def test_requests_at_once_share_one_lookup_and_a_later_one_asks_again():
    async def scenario():
        names = Names(("192.0.2.1",), ("192.0.2.2",))
        leaver = asyncio.create_task(names.resolver.resolve("a.example"))
        await asyncio.sleep(0)
        leaver.cancel()
        found = await asyncio.gather(*(names.resolver.resolve("a.example") for _ in range(50)))
        assert (set(found), names.asked) == ({("192.0.2.1",)}, 1)
        names.now += 11
        assert await names.resolver.resolve("a.example") == ("192.0.2.2",)

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("failure", "takes", "reason", "words"),
    [
        (socket.gaierror(socket.EAI_NONAME, ""), 3, "upstream_unreachable", "does not resolve"),
        ((), 0, "upstream_unreachable", "does not resolve"),
        (None, 10, "upstream_timeout", "timed out after 10 s"),
        (socket.gaierror(socket.EAI_AGAIN, ""), 5, "upstream_timeout", "timed out after 5 s"),
        (socket.gaierror(socket.EAI_AGAIN, ""), 0, "upstream_unreachable", "name server"),
    ],
)
def test_failed_lookup_names_its_cause_and_is_not_remembered(failure, takes, reason, words):
    async def scenario():
        names = Names(failure, ("192.0.2.1",))
        names.takes = takes
        with pytest.raises(Denial, match=words) as denied:
            await names.resolver.resolve("a.example")
        assert denied.value.reason == reason
        assert await names.resolver.resolve("a.example") == ("192.0.2.1",)

    asyncio.run(scenario())
