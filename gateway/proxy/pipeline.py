"""The life of a request. Any step stops it by raising, and any exception is a denial."""

from dataclasses import dataclass
from functools import partial

from gateway.core.formats.body import Body
from gateway.core.formats.models import events
from gateway.core.http.canonical import canonicalise
from gateway.core.values import Decision, Limits, Request
from gateway.credentials.identity import anonymised
from gateway.credentials.scrub.stored import CompressedRange, without_range
from gateway.grants.principal import Principal
from gateway.proxy.active_requests import ActiveRequests
from gateway.proxy.auditor import RequestAuditor
from gateway.proxy.authorizer import Authorizer, body_as_sent, enforce
from gateway.proxy.between import Between
from gateway.proxy.exchange import Exchange
from gateway.proxy.interfaces import Dialler, Downstream
from gateway.proxy.relay import relay, replay
from gateway.proxy.websocket_messages import JudgedSocket, Message


@dataclass(frozen=True, slots=True, kw_only=True)
class Pipeline:
    traffic: ActiveRequests
    judge: Authorizer
    between: Between
    auditor: RequestAuditor
    network: Dialler
    limits: Limits

    async def handle(self, client: Downstream, authority: Principal) -> None:
        """Take one request, which the engine has listened for and identified, to its end."""
        exchange = Exchange(client, authority, authority.grant, authority.policy)
        try:
            with exchange:
                await self._steps(exchange)
        finally:
            await self.auditor.finish(exchange)  # record the outcome; answer a denial

    async def _steps(self, exchange: Exchange) -> None:
        credentials = exchange.authority.credentials

        # Canonicalise, decide (reading the body only if it is needed), and narrow.
        request = exchange.request = canonicalise(exchange.client.raw, self.limits)
        await self.traffic.admit(exchange)
        request, decision = await self._decide(exchange, request)

        # Once, approve, limits.
        repeat = await self.between.once(exchange, request, decision)
        if repeat is None:
            await self.between.approve(exchange, request, decision)
            await self.between.limit(exchange, request, decision)

        # Record. Nothing has left the gateway yet, not even a DNS query.
        await self.auditor.record(exchange, request, decision)
        self.traffic.confirm(exchange)
        exchange.client.watch(exchange.stop)
        if repeat is not None:
            return await replay(exchange, repeat.parts)

        # Resolve once, and check the addresses that will be dialled.
        destination = await exchange.resolve(self.network, request)
        self.traffic.check_destination(exchange, decision)

        # Fetch the secret, inject it, and ask only for what can be scrubbed.
        if name := decision.credential:
            secret = await credentials.fetch(name)
            exchange.fingerprint = secret.fingerprint
            exchange.on_401 = partial(credentials.rejected, name, secret)
            request = credentials.inject(request, name, secret, body_as_sent(exchange, decision))
        elif decision.anonymous:
            request = anonymised(request)
        if not request.is_tunnel:
            exchange.scrubber = await credentials.scrubber(request, credentialed=name is not None)
        if exchange.scrubber is not None:
            request = exchange.scrubber.offer(request)

        # Upstream, scrub, sandbox.
        await self.between.commit(exchange)
        if decision.judges_messages:
            exchange.client = JudgedSocket(exchange, self._handle_message, self.limits)
            request = JudgedSocket.offer(request)
        request = self.auditor.onward(exchange, request)
        client, once = exchange.client, (exchange.claim or exchange.approval) is not None
        upstream = await self.network.open(request, destination, client, exchange.grant, once=once)
        try:
            return await relay(exchange, upstream)
        except CompressedRange:
            if once or request.method != "GET" or client.has_body:
                raise

        # A range of a compressed body can only be checked, and cut, from the body's start.
        request = without_range(request)
        if name:
            request = credentials.inject(request, name, secret, body_as_sent(exchange, decision))
        whole = await self.network.open(request, destination, client, exchange.grant, once=False)
        return await relay(exchange, whole)

    async def _decide(self, exchange: Exchange, request: Request) -> tuple[Request, Decision]:
        decision = await self.judge.decide(exchange, request)
        enforce(decision)
        exchange.judged = decision
        request = self.judge.narrow(exchange, request, decision)
        await self.traffic.check_switch(exchange, decision)
        self.between.check_room(exchange)
        return request, decision

    async def _handle_message(self, message: Message) -> None:
        authority = message.handshake.authority
        exchange = Exchange(message, authority, authority.grant, authority.policy, is_message=True)
        try:
            with exchange:
                await self._message_steps(exchange, message)
        finally:
            await self.auditor.finish(exchange)

    async def _message_steps(self, exchange: Exchange, message: Message) -> None:
        """The same steps for a model call over WebSocket, less those that its handshake took."""
        exchange.request, exchange.notes["handshake"] = message.as_request(), message.handshake.id
        message.watch(exchange.stop)
        await self.traffic.admit(exchange)
        event = await self.judge.parse(exchange, events.read, message.take())
        request = exchange.request = message.as_request(event)
        exchange.body = Body(request, event.body, limits=self.limits)
        exchange.notes["event"] = event.type

        request, decision = await self._decide(exchange, request)
        message.check(request, decision)
        destination = exchange.destination = message.handshake.destination
        assert destination is not None
        self.traffic.check_destination(exchange, decision)
        await self.between.approve(exchange, request, decision)
        await self.between.limit(exchange, request, decision)

        await self.auditor.record(exchange, request, decision)
        self.traffic.confirm(exchange)
        self.auditor.onward(exchange, request)
        await message.forward(exchange, events.write(event.type, body_as_sent(exchange, decision)))
