"""The requests that are open now, and the reasons to end one from outside.

This is how a revocation takes effect at once. Whoever changes a grant, a policy or a kill switch
calls `reauthorize`, which stops each open request that `confirm` no longer passes. The pipeline
calls `confirm` too, once the audit record is committed, for a change that came in the meantime.
"""

import asyncio
from collections.abc import Iterable
from functools import partial
from math import inf
from time import monotonic

from gateway.core.errors import Denial, NeedsBody, Reason
from gateway.core.http.hosts import is_address
from gateway.core.memory_budget import MemoryBudget
from gateway.core.values import Decision, Limits, Quota
from gateway.credentials.kill_switch import KillSwitch
from gateway.grants.principal import Principal
from gateway.policy.eval.policy import Policy
from gateway.proxy.authorizer import Authorizer, enforce
from gateway.proxy.exchange import Exchange
from gateway.proxy.tenant_resources import TenantResources
from gateway.proxy.upstream.dialler import UpstreamDialler

_CHANGED = "the rule that allowed this request has changed; send it again"


class ActiveRequests:
    """`share` is how much of the budget for held bodies one tenant may have."""

    def __init__(
        self,
        authorizer: Authorizer,
        kill_switch: KillSwitch,
        dialler: UpstreamDialler,
        limits: Limits,
        budget: MemoryBudget,
        share: int,
    ) -> None:
        self._authorizer = authorizer
        self._kill_switch = kill_switch
        self._dialler = dialler
        self._limits = limits
        self._budget = budget
        self._share = share
        self._timers: dict[Exchange, asyncio.TimerHandle] = {}
        self._by_principal: dict[Principal, set[Exchange]] = {}
        self._tenants: dict[str, TenantResources] = {}

    def __len__(self) -> int:
        return len(self._timers)

    async def admit(self, exchange: Exchange) -> None:
        """Raises Denial unless the grant is in force and its tenant has room."""
        principal, name = exchange.principal, exchange.grant.tenant
        tenant = self._tenants.get(name)
        if tenant is None:
            tenant = self._tenants[name] = TenantResources(name, self._budget, self._share)
        elif tenant.requests >= self._limits.streams:
            detail = f"{self._limits.streams} requests are open already; try again shortly"
            raise Denial(Reason.OVERLOADED, detail)
        exchange.tenant = tenant
        tenant.requests += 1
        principal.requests += 1
        self._by_principal.setdefault(principal, set()).add(exchange)
        self._watch_for_silence(exchange)
        exchange.on_exit.append(partial(self._release, exchange))
        await principal.confirm()
        await self._kill_switch.confirm_tenant(principal.grant.tenant)

    async def check_kill_switch(self, exchange: Exchange, decision: Decision) -> None:
        if decision.credential is not None:
            await self._kill_switch.confirm(decision.credential)
            exchange.principal.credentials.check(decision.credential)

    def check_destination(self, exchange: Exchange, decision: Decision) -> None:
        """Raises Denial for an address that is not public, or that a deny rule names."""
        destination, request, body = exchange.destination, exchange.request, exchange.body
        assert destination is not None and request is not None
        self._dialler.check(destination, decision.private)
        policy = exchange.principal.policy
        if policy.denies_addresses:
            views = policy.views(request, body, exchange.principal.grant)
            for address in filter(is_address, destination.addresses):
                port, narrowed = destination.port, decision.narrowed
                if refusal := policy.refusal_at(address, port, views, body, narrowed):
                    enforce(refusal)

    def reauthorize(self, principal: Principal | None = None) -> None:
        """Stop whatever may no longer go on as it is being sent: of one grant, or of all."""
        exchanges: Iterable[Exchange]
        exchanges = self._timers if principal is None else self._by_principal.get(principal, ())
        for exchange in list(exchanges):
            try:
                self.confirm(exchange)
            except Exception as error:
                exchange.stop(error)

    def stop_all(self, denial: Denial) -> None:
        for exchange in list(self._timers):
            exchange.stop(denial)

    def confirm(self, exchange: Exchange) -> None:
        """Raises Denial unless what was decided still holds."""
        principal = exchange.principal
        principal.check()
        self._kill_switch.check_tenant(principal.grant.tenant)
        request, before, policy = exchange.request, exchange.decision, principal.policy
        if request is None or before is None:
            return  # It is not on record yet, and is confirmed once it is.
        if before.credential is not None:
            self._kill_switch.check(before.credential)
            principal.credentials.check(before.credential)
        if policy is exchange.policy and principal.grant is exchange.grant:
            return
        changed = Denial(Reason.NO_MATCHING_RULE, _CHANGED, before.rule)
        try:
            after = self._authorizer.consult(policy, principal.grant, exchange, request)
        except NeedsBody:
            raise changed from None
        enforce(after)
        if exchange.destination is not None:
            self.check_destination(exchange, after)
        elif not set(before.private) <= set(after.private):
            raise changed
        if not _same_identity(before, exchange.policy, after, policy) or _asks_more(before, after):
            raise changed
        exchange.policy, exchange.grant = policy, principal.grant

    def _release(self, exchange: Exchange) -> None:
        self._timers.pop(exchange).cancel()
        principal, tenant = exchange.principal, exchange.tenant
        principal.requests -= 1
        self._by_principal[principal].remove(exchange)
        if not self._by_principal[principal]:
            del self._by_principal[principal]
        tenant.requests -= 1
        if not tenant.requests:
            del self._tenants[tenant.name]

    def _watch_for_silence(self, exchange: Exchange) -> None:
        limit = self._limits.idle_timeout
        left = limit if exchange.waits_for_approval else exchange.last_active + limit - monotonic()
        if left > 0 or exchange not in self._timers:
            loop = asyncio.get_running_loop()
            self._timers[exchange] = loop.call_later(left, self._watch_for_silence, exchange)
        elif exchange.waits_on_client:
            exchange.stop(Denial(Reason.REQUEST_TIMEOUT, f"the client was silent for {limit:g} s"))
        else:
            detail = f"the upstream was silent for {limit:g} s"
            exchange.stop(Denial(Reason.UPSTREAM_TIMEOUT, detail))


def _same_identity(before: Decision, old: Policy, after: Decision, new: Policy) -> bool:
    name = before.credential
    if name is None:
        return not after.anonymous or "login_passed" not in before.details
    return after.credential == name and new.credentials[name].source == old.credentials[name].source


def _asks_more(before: Decision, after: Decision) -> bool:
    """Whether the new decision has a step or a bound that the request has gone without."""
    if after.narrowed not in (None, before.narrowed) or (after.approval and not before.approval):
        return True
    if after.judges_messages != before.judges_messages:
        return True
    had = {quota.key: _bounds(quota) for quota in before.quotas}
    return any(
        new < old
        for quota in after.quotas
        for new, old in zip(_bounds(quota), had.get(quota.key, (inf, inf, inf)), strict=True)
    )


def _bounds(quota: Quota) -> tuple[float, ...]:
    return tuple(inf if n is None else n for n in (quota.upload, quota.download, quota.timeout))
