"""The steps between allow and deny: room in the database, `once`, approvals and limits."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from gateway.core.formats.body import Body
from gateway.core.http import fields
from gateway.core.values import Decision, Denial, End, Limits, Reason, Request, ResponsePart
from gateway.grants.approvals.pending import Approvals
from gateway.grants.idempotency.store import Claim, Repeats, Replay
from gateway.grants.quotas.enforcer import Meter
from gateway.proxy.authorizer import body_as_sent
from gateway.proxy.exchange import Passage
from gateway.proxy.forwarding import ForwardingClient
from gateway.proxy.interfaces import Client, ClientGone
from gateway.storage.space import Space


class Between:
    def __init__(
        self, repeats: Repeats, approvals: Approvals, meter: Meter, space: Space, limits: Limits
    ) -> None:
        self._repeats = repeats
        self._approvals = approvals
        self._meter = meter
        self._space = space
        self._limits = limits

    def check_room(self, passage: Passage) -> None:
        """Before anything is stored for the request."""
        self._space.check(passage.grant.tenant)

    async def once(self, passage: Passage, request: Request, decision: Decision) -> Replay | None:
        """The first one's response if this is a repeat. Otherwise this one becomes the first."""
        if decision.once is None:
            return None
        body, since = body_as_sent(passage, decision), monotonic()
        found = await self._repeats.claim(
            passage.grant, passage.policy.name, request, body, decision.once, passage.id
        )
        passage.timing.repeat_wait = monotonic() - since
        if isinstance(found, Replay):
            passage.notes["repeat_of"] = found.first
            return found
        passage.claim = found
        passage.on_exit.append(lambda: found.close(sent=passage.upstream is not None))
        return None

    async def approve(self, passage: Passage, request: Request, decision: Decision) -> None:
        if decision.approval is None:
            return
        # Here even a half-close counts as leaving: nobody may be left to hear of the result.
        passage.client.watch(passage.stop)
        passage.client.on_half_close(passage.stop)
        body = Body(request, body_as_sent(passage, decision), limits=self._limits)

        def note_pending(id: str) -> None:
            passage.approval = id

        passage.waits_for_approval = True
        since = monotonic()
        try:
            approval = passage.approval = await self._approvals.wait(
                passage.grant, passage.policy.name, request, body, decision, note_pending
            )
        finally:
            passage.timing.approval_wait = monotonic() - since
        passage.waits_for_approval = False
        passage.note_activity()
        passage.on_exit.append(
            lambda: self._approvals.give_back(approval) if passage.upstream is None else None
        )

    async def limit(self, passage: Passage, request: Request, decision: Decision) -> None:
        if not decision.quotas:
            return
        size = fields.content_length(request.headers)
        passage.allowance = await self._meter.admit(passage.grant, decision.quotas, size)
        passage.on_exit.append(passage.allowance.close)
        for quota in decision.quotas:
            if quota.timeout is not None:
                detail = f"the request took longer than its limit of {quota.timeout:g} s"
                late = Denial(Reason.UPSTREAM_TIMEOUT, detail, quota.rule)
                timer = asyncio.get_running_loop().call_later(quota.timeout, passage.stop, late)
                passage.on_exit.append(timer.cancel)

    async def commit(self, passage: Passage) -> None:
        """Just before the dial: from here on, a repeat must take this request as sent."""
        if passage.claim is not None:
            await passage.claim.sending()
            passage.client = _KeepingClient(passage.client, passage.claim, self._limits)


class _KeepingClient(ForwardingClient):
    """Keeps the response for a repeat, and so reads it to its end even if the sandbox has left."""

    def __init__(self, client: Client, claim: Claim, limits: Limits) -> None:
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
            with suppress(ClientGone):
                return await self._client.send(part)
            self._has_left = True
        if self._room < 0:
            raise ClientGone
        return None

    def _note_leaving(self) -> None:
        self._has_left = True
