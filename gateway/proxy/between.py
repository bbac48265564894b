"""The steps between allow and deny: room in the database, `once`, approvals and limits."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from gateway.core.formats.body import Body
from gateway.core.http import fields
from gateway.core.values import Decision, Denial, End, Limits, Reason, Request, ResponsePart
from gateway.grants.approvals.pending import Approvals
from gateway.grants.idempotency.store import IdempotencyLock, IdempotencyStore, StoredResponse
from gateway.grants.quotas.enforcer import QuotaEnforcer
from gateway.proxy.authorizer import body_as_sent
from gateway.proxy.exchange import Exchange
from gateway.proxy.forwarding import DownstreamWrapper
from gateway.proxy.interfaces import Downstream, DownstreamClosed
from gateway.storage.space import Space


class Between:
    def __init__(
        self,
        repeats: IdempotencyStore,
        approvals: Approvals,
        meter: QuotaEnforcer,
        space: Space,
        limits: Limits,
    ) -> None:
        self._repeats = repeats
        self._approvals = approvals
        self._meter = meter
        self._space = space
        self._limits = limits

    def check_room(self, exchange: Exchange) -> None:
        """Before anything is stored for the request."""
        self._space.check(exchange.grant.tenant)

    async def once(
        self, exchange: Exchange, request: Request, decision: Decision
    ) -> StoredResponse | None:
        """The first one's response if this is a repeat. Otherwise this one becomes the first."""
        if decision.once is None:
            return None
        body, since = body_as_sent(exchange, decision), monotonic()
        found = await self._repeats.claim(
            exchange.grant, exchange.policy.name, request, body, decision.once, exchange.id
        )
        exchange.timing.repeat_wait = monotonic() - since
        if isinstance(found, StoredResponse):
            exchange.notes["repeat_of"] = found.first
            return found
        exchange.claim = found
        exchange.on_exit.append(lambda: found.close(sent=exchange.upstream is not None))
        return None

    async def approve(self, exchange: Exchange, request: Request, decision: Decision) -> None:
        if decision.approval is None:
            return
        # Here even a half-close counts as leaving: nobody may be left to hear of the result.
        exchange.client.watch(exchange.stop)
        exchange.client.on_half_close(exchange.stop)
        body = Body(request, body_as_sent(exchange, decision), limits=self._limits)

        def note_pending(id: str) -> None:
            exchange.approval = id

        exchange.waits_for_approval = True
        since = monotonic()
        try:
            approval = exchange.approval = await self._approvals.wait(
                exchange.grant, exchange.policy.name, request, body, decision, note_pending
            )
        finally:
            exchange.timing.approval_wait = monotonic() - since
        exchange.waits_for_approval = False
        exchange.note_activity()
        exchange.on_exit.append(
            lambda: self._approvals.give_back(approval) if exchange.upstream is None else None
        )

    async def limit(self, exchange: Exchange, request: Request, decision: Decision) -> None:
        if not decision.quotas:
            return
        size = fields.content_length(request.headers)
        exchange.allowance = await self._meter.admit(exchange.grant, decision.quotas, size)
        exchange.on_exit.append(exchange.allowance.close)
        for quota in decision.quotas:
            if quota.timeout is not None:
                detail = f"the request took longer than its limit of {quota.timeout:g} s"
                late = Denial(Reason.UPSTREAM_TIMEOUT, detail, quota.rule)
                timer = asyncio.get_running_loop().call_later(quota.timeout, exchange.stop, late)
                exchange.on_exit.append(timer.cancel)

    async def commit(self, exchange: Exchange) -> None:
        """Just before the dial: from here on, a repeat must take this request as sent."""
        if exchange.claim is not None:
            await exchange.claim.sending()
            exchange.client = _KeepingClient(exchange.client, exchange.claim, self._limits)


class _KeepingClient(DownstreamWrapper):
    """Keeps the response for a repeat, and so reads it to its end even if the sandbox has left."""

    def __init__(self, client: Downstream, claim: IdempotencyLock, limits: Limits) -> None:
        super().__init__(client)
        self._claim = claim
        self._room = limits.kept_response
        self._has_left = False
        client.watch(self._note_leaving)
        client.on_half_close(lambda: None)

    def on_half_close(self, callback: Callable[[], None]) -> None:
        """The upstream would take it for a reason to stop."""

    async def send(self, part: ResponsePart) -> None:
        self._claim.keep(part)
        if isinstance(part, End):
            await self._claim.complete()
        elif isinstance(part, bytes):
            self._room -= len(part)
        if not self._has_left:
            with suppress(DownstreamClosed):
                return await self._client.send(part)
            self._has_left = True
        if self._room < 0:
            raise DownstreamClosed
        return None

    def _note_leaving(self) -> None:
        self._has_left = True
