"""Asks the policy in force about a request, reading as much of the body as its rules need."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from time import monotonic

from gateway.core.errors import Denial, NeedsBody, Reason
from gateway.core.formats.body import Body
from gateway.core.http import fields
from gateway.core.http.weight import is_heavy
from gateway.core.values import Decision, Grant, Limits, Request
from gateway.credentials.identity import noting_login
from gateway.policy.eval.policy import Policy
from gateway.proxy.buffering import BufferedDownstream
from gateway.proxy.exchange import Exchange

# A body beyond this, or a compressed one, takes long enough to read that others would notice.
_QUICK = 2 * 1024


def enforce(decision: Decision) -> None:
    if not decision.passes:
        raise Denial(
            decision.reason, decision.detail, decision.rule, decision.details, quiet=decision.quiet
        )


class Authorizer:
    """With `report`, what no rule matches is let through, and only recorded as denied."""

    def __init__(self, limits: Limits, *, report: bool) -> None:
        self._limits = limits
        self._report = report
        # One thread, so that one body at a time is in memory in its decoded and parsed forms.
        self._thread = ThreadPoolExecutor(1, "bodies")
        # Apart, so that a long URL never waits for a body that takes seconds.
        self._thread_for_heads = ThreadPoolExecutor(1, "heads")

    async def decide(self, exchange: Exchange, request: Request) -> Decision:
        if exchange.body is None and not exchange.downstream.has_body:
            exchange.body = Body(request, b"", limits=self._limits)
        principal = exchange.principal
        while True:
            policy, grant = exchange.policy, exchange.grant = principal.policy, principal.grant
            try:
                quick = exchange.body is None or _is_quick(request, exchange.body)
                if quick and not is_heavy(request):
                    decision = self.consult(policy, grant, exchange, request)
                else:
                    thread = self._thread_for_heads if quick else self._thread
                    async with (
                        exchange.tenant.head_thread if quick else exchange.tenant.body_thread
                    ):
                        decision = await asyncio.get_running_loop().run_in_executor(
                            thread, self.consult, policy, grant, exchange, request
                        )
                    if policy is not principal.policy:
                        continue
                if not _lacks_body(exchange, request, decision):
                    return decision
                whole = True
            except NeedsBody as need:
                whole = need.whole
            exchange.waits_on_client += 1
            held, since = self._holder(exchange, request), monotonic()
            try:
                exchange.body = await held.hold(whole=whole, on_progress=exchange.note_activity)
            finally:
                exchange.timing.body_wait += monotonic() - since
            exchange.waits_on_client -= 1

    def consult(
        self, policy: Policy, grant: Grant, exchange: Exchange, request: Request
    ) -> Decision:
        """With what has been read so far. Raises NeedsBody if that is not enough."""
        body = exchange.body
        try:
            decision = policy.decide(request, body, grant)
        finally:
            if body is not None and not _is_quick(request, body):
                body.forget()
        if self._report and decision.reason is Reason.NO_MATCHING_RULE:
            decision = replace(decision, enforced=False)
        return noting_login(decision, request)

    async def parse[T](self, exchange: Exchange, read: Callable[[bytes], T], data: bytes) -> T:
        """Where bodies are parsed: in their thread, unless it is quick."""
        if len(data) <= _QUICK:
            return read(data)
        async with exchange.tenant.body_thread:
            return await asyncio.get_running_loop().run_in_executor(self._thread, read, data)

    def narrow(self, exchange: Exchange, request: Request, decision: Decision) -> Request:
        if decision.narrowed is None:
            return request
        if decision.narrowed.body is not None:
            self._holder(exchange, request).replace(decision.narrowed.body)
        return decision.narrowed.request

    def _holder(self, exchange: Exchange, request: Request) -> BufferedDownstream:
        if not isinstance(exchange.downstream, BufferedDownstream):
            exchange.downstream = BufferedDownstream(
                exchange.downstream, request, exchange.tenant, self._limits
            )
            exchange.on_exit.append(exchange.downstream.release)
        return exchange.downstream


def body_as_sent(exchange: Exchange, decision: Decision) -> bytes:
    """For the steps that `_lacks_body` has had it read for."""
    if decision.narrowed is not None and decision.narrowed.body is not None:
        return decision.narrowed.body
    return exchange.body.data if exchange.body is not None else b""


def _lacks_body(exchange: Exchange, request: Request, decision: Decision) -> bool:
    """`once`, an approval and some signatures go by the hash of the whole body."""
    if not decision.passes or request.is_tunnel:
        return False
    name, credentials = decision.credential, exchange.principal.credentials
    needed = decision.once or decision.approval or (name and credentials.needs_body(request, name))
    return bool(needed) and not (exchange.body is not None and exchange.body.complete)


def _is_quick(request: Request, body: Body) -> bool:
    return not body.data or (
        len(body.data) <= _QUICK and not fields.values(request.headers, b"content-encoding")
    )
