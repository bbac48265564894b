"""The life of a request. Any step stops it by raising, and any exception is a denial."""

from dataclasses import dataclass
from functools import partial

from gateway.core.formats.body import Body
from gateway.core.formats.models import events
from gateway.core.http.canonical import canonicalise
from gateway.core.values import Decision, Limits, Request
from gateway.credentials.identity import anonymised
from gateway.credentials.scrub.stored import CompressedRange, without_range
from gateway.grants.principal import Authority
from gateway.proxy.active_requests import Traffic
from gateway.proxy.auditor import Ledger
from gateway.proxy.authorizer import Judge, body_as_sent, enforce
from gateway.proxy.between import Between
from gateway.proxy.exchange import Passage
from gateway.proxy.interfaces import Client, Dialler
from gateway.proxy.relay import relay, replay
from gateway.proxy.websocket_messages import JudgedSocket, Message


@dataclass(frozen=True, slots=True, kw_only=True)
class Pipeline:
    traffic: Traffic
    judge: Judge
    between: Between
    ledger: Ledger
    network: Dialler
    limits: Limits

    async def handle(self, client: Client, authority: Authority) -> None:
        """Take one request, which the engine has listened for and identified, to its end."""
        passage = Passage(client, authority, authority.grant, authority.policy)
        try:
            with passage:
                await self._steps(passage)
        finally:
            await self.ledger.conclude(passage)  # record the outcome; answer a denial

    async def _steps(self, passage: Passage) -> None:
        credentials = passage.authority.credentials

        # Canonicalise, decide (reading the body only if it is needed), and narrow.
        request = passage.request = canonicalise(passage.client.raw, self.limits)
        await self.traffic.admit(passage)
        request, decision = await self._decide(passage, request)

        # Once, approve, limits.
        repeat = await self.between.once(passage, request, decision)
        if repeat is None:
            await self.between.approve(passage, request, decision)
            await self.between.limit(passage, request, decision)

        # Record. Nothing has left the gateway yet, not even a DNS query.
        await self.ledger.record(passage, request, decision)
        self.traffic.confirm(passage)
        passage.client.watch(passage.stop)
        if repeat is not None:
            return await replay(passage, repeat.parts)

        # Resolve once, and check the addresses that will be dialled.
        destination = await passage.resolve(self.network, request)
        self.traffic.check_destination(passage, decision)

        # Fetch the secret, inject it, and ask only for what can be scrubbed.
        if name := decision.credential:
            secret = await credentials.fetch(name)
            passage.fingerprint = secret.fingerprint
            passage.on_401 = partial(credentials.rejected, name, secret)
            request = credentials.inject(request, name, secret, body_as_sent(passage, decision))
        elif decision.anonymous:
            request = anonymised(request)
        if not request.is_tunnel:
            passage.scrubber = await credentials.scrubber(request, credentialed=name is not None)
        if passage.scrubber is not None:
            request = passage.scrubber.offer(request)

        # Upstream, scrub, sandbox.
        await self.between.commit(passage)
        if decision.judges_messages:
            passage.client = JudgedSocket(passage, self._handle_message, self.limits)
            request = JudgedSocket.offer(request)
        request = self.ledger.onward(passage, request)
        client, once = passage.client, (passage.claim or passage.approval) is not None
        upstream = await self.network.open(request, destination, client, passage.grant, once=once)
        try:
            return await relay(passage, upstream)
        except CompressedRange:
            if once or request.method != "GET" or client.has_body:
                raise

        # A range of a compressed body can only be checked, and cut, from the body's start.
        request = without_range(request)
        if name:
            request = credentials.inject(request, name, secret, body_as_sent(passage, decision))
        whole = await self.network.open(request, destination, client, passage.grant, once=False)
        return await relay(passage, whole)

    async def _decide(self, passage: Passage, request: Request) -> tuple[Request, Decision]:
        decision = await self.judge.decide(passage, request)
        enforce(decision)
        passage.judged = decision
        request = self.judge.narrow(passage, request, decision)
        await self.traffic.check_switch(passage, decision)
        self.between.check_room(passage)
        return request, decision

    async def _handle_message(self, message: Message) -> None:
        authority = message.handshake.authority
        passage = Passage(message, authority, authority.grant, authority.policy, is_message=True)
        try:
            with passage:
                await self._message_steps(passage, message)
        finally:
            await self.ledger.conclude(passage)

    async def _message_steps(self, passage: Passage, message: Message) -> None:
        """The same steps for a model call over WebSocket, less those that its handshake took."""
        passage.request, passage.notes["handshake"] = message.as_request(), message.handshake.id
        message.watch(passage.stop)
        await self.traffic.admit(passage)
        event = await self.judge.parse(passage, events.read, message.take())
        request = passage.request = message.as_request(event)
        passage.body = Body(request, event.body, limits=self.limits)
        passage.notes["event"] = event.type

        request, decision = await self._decide(passage, request)
        message.check(request, decision)
        destination = passage.destination = message.handshake.destination
        assert destination is not None
        self.traffic.check_destination(passage, decision)
        await self.between.approve(passage, request, decision)
        await self.between.limit(passage, request, decision)

        await self.ledger.record(passage, request, decision)
        self.traffic.confirm(passage)
        self.ledger.onward(passage, request)
        await message.forward(passage, events.write(event.type, body_as_sent(passage, decision)))
