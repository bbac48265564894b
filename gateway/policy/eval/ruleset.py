"""Rules filed by host, and what they say of a request."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from gateway.core.errors import NeedsBody, Reason
from gateway.core.http.addresses import reached
from gateway.core.http.hosts import is_address
from gateway.core.values import Decision, Request
from gateway.policy.eval.conditions import one_of
from gateway.policy.eval.hosts import HostIndex, HostPattern, origin
from gateway.policy.eval.model_calls import has_model, unlisted_fields
from gateway.policy.eval.rules import AllowRule, AnyRule, ApprovalRule, DenyRule
from gateway.policy.eval.views import RequestViews

AGAIN = "the same request will be denied again"
ASK = f"If the task needs it, ask the policy's owner to allow it; {AGAIN}."
# Keeps a denial cheap where one host has very many rules.
_MOST_COMPARED = 32

type Match = tuple[AllowRule, Decision]


@dataclass(frozen=True, slots=True)
class NearMiss:
    """The allow rule that came closest to a request, and what it wanted."""

    rule: str
    wants: tuple[str, ...]
    details: Mapping[str, object] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return f"The nearest, {self.rule}, needs {' and '.join(self.wants)}."


class RuleSet:
    """`rules` are by their place in the order. Those of `base` are shared, and fit in between."""

    def __init__(self, rules: Mapping[int, AnyRule], base: "RuleSet | None" = None) -> None:
        self._rules = rules
        self._base = base
        self._allow: HostIndex[Match] = base._allow.layer() if base else HostIndex()
        self._deny: HostIndex[DenyRule] = base._deny.layer() if base else HostIndex()
        self._approval: HostIndex[ApprovalRule] = base._approval.layer() if base else HostIndex()
        self.denies_addresses: bool = base is not None and base.denies_addresses
        self._asks: bool = base is not None and base._asks
        self.has_quotas: bool = base is not None and base.has_quotas
        self._exempts_models: bool = base is not None and base._exempts_models
        for order, rule in rules.items():
            self._exempts_models |= any(has_model(each.conditions) for each in rule.unless)
            for host in rule.hosts:
                if isinstance(rule, AllowRule):
                    self._allow.add(order, host, (rule, _permission(rule, host)))
                    self.has_quotas |= bool(rule.quotas)
                elif isinstance(rule, ApprovalRule):
                    self._approval.add(order, host, rule)
                    self._asks = True
                else:
                    self._deny.add(order, host, rule)
                    self.denies_addresses |= bool(host.name) and is_address(host.name)

    @cached_property
    def in_order(self) -> list[AnyRule]:
        rules = {**self._base._rules, **self._rules} if self._base else self._rules
        return [rules[order] for order in sorted(rules)]

    def refusal(self, views: RequestViews) -> Decision | None:
        request = views.request
        for _, host, rule in self._deny.near(request.host):
            if host.matches_any(request) and rule.matches(views):
                return _refusal(rule, views)
        if self._asks and request.is_tunnel and (asking := self.asking(views)):
            detail = (
                f"The rule {asking.name} requires approval on this host, "
                f"and an approver cannot see into a raw tunnel. {ASK}"
            )
            return Decision(Reason.DENIED_BY_RULE, asking.name, detail)
        return None

    def refusal_at(self, address: str, port: int, views: RequestViews) -> Decision | None:
        """The rule's `unless` and conditions see the request as it is, with its own host."""
        for name in (address, str(reached(address))):
            there = replace(views.request, host=name, port=port)
            for _, host, rule in self._deny.near(name):
                if host.wildcard or not host.matches_any(there):
                    continue
                try:
                    if not rule.matches(views):
                        continue
                except NeedsBody:
                    pass  # It is too late to read the body, so the rule applies.
                detail = f"The host resolves to an address that the rule {rule.name} forbids. {ASK}"
                return Decision(
                    Reason.DENIED_BY_RULE, rule.name, rule.message or detail, quiet=rule.quiet
                )
        return None

    def asking(self, views: RequestViews) -> ApprovalRule | None:
        """The first `require_approval` rule that matches."""
        request = views.request
        for _, host, rule in self._approval.near(request.host) if self._asks else ():
            if host.matches_any(request) and rule.matches(views):
                return rule
        return None

    def reads_model_calls(self, request: Request) -> bool:
        """Whether any rule for the request's host has a `model` condition, also under `unless`."""
        near: list[tuple[HostPattern, AnyRule]] = [
            (host, rule) for _, host, (rule, _) in self._allow.near(request.host)
        ]
        for index in (self._deny, self._approval):
            near += [(host, rule) for _, host, rule in index.near(request.host)]
        return any(
            has_model(rule.conditions) or any(has_model(each.conditions) for each in rule.unless)
            for host, rule in near
            if host.matches_any(request)
        )

    def unlisted_fields(self, views: RequestViews) -> list[str]:
        """Those that a `model` condition overlooked, where it exempts the request from a rule."""
        if not self._exempts_models:
            return []
        request = views.request
        return [
            name
            for index in (self._deny, self._approval)
            for _, host, rule in index.near(request.host)
            for each in rule.unless
            if has_model(each.conditions) and host.matches_any(request) and each.matches_all(views)
            for name in unlisted_fields(each.conditions, views)
        ]

    def match(self, views: RequestViews) -> Match | None:
        request = views.request
        for _, host, match in self._allow.near(request.host):
            if host.matches_all(request) and match[0].matches(views):
                return match
        return None

    def for_host(self, request: Request) -> Iterator[Match]:
        """The allow rules that name the request's scheme, host and port."""
        return (
            match for _, host, match in self._allow.near(request.host) if host.matches_all(request)
        )

    def tunnel_kind(self, host: str, port: int) -> Literal["tls", "tcp"] | None:
        for _, pattern, (rule, _) in self._allow.near(host):
            if not pattern.reaches(host, port):
                continue
            scheme = pattern.effective_scheme
            views = RequestViews(Request("CONNECT", scheme, host, port))
            if not any(not each.conditions and each.matches_any(views) for each in rule.unless):
                return "tls" if scheme == "tls" else "tcp" if scheme == "tcp" else None
        return None

    def mentions(self, host: str, port: int) -> bool:
        return any(pattern.reaches(host, port) for _, pattern, _ in self._allow.near(host))

    def nearest(self, views: RequestViews) -> NearMiss | None:
        request = views.request
        named: dict[str, tuple[AllowRule, list[HostPattern]]] = {}
        for _, host, (rule, _) in self._allow.near(request.host)[:_MOST_COMPARED]:
            if host.reaches(request.host, host.effective_port):
                named.setdefault(rule.name, (rule, []))[1].append(host)
        ranked = []
        details: dict[str, object] = {}
        for rule, hosts in named.values():
            wants = rule.misses(views)
            elsewhere = not any(host.matches_all(request) for host in hosts)
            if elsewhere:
                origins = (
                    origin(h.effective_scheme, request.host, h.effective_port) for h in hosts
                )
                wants.insert(0, one_of(origins))
            seen = rule.details(views)
            details = seen | details
            # A rule for this endpoint is nearest. One that knows the protocol breaks a tie.
            distance = (elsewhere, not rule.restricts(views), len(wants), not seen)
            ranked.append((distance, rule.name, tuple(wants)))
        if not ranked:
            return None
        return NearMiss(*min(ranked, key=lambda entry: entry[0])[1:], details)


def _permission(rule: AllowRule, host: HostPattern) -> Decision:
    return Decision(
        Reason.ALLOWED,
        rule.name,
        credential=rule.credential,
        anonymous=rule.anonymous,
        private=rule.private + host.networks,
        once=rule.once,
        quotas=rule.quotas,
    )


def _refusal(rule: DenyRule, views: RequestViews) -> Decision:
    eval_error = ""
    if views.eval_error is not None:
        eval_error = f" It applies where a condition cannot be told: {views.eval_error}."
    if rule.message is not None:
        detail = rule.message + eval_error
    elif views.request.is_tunnel and rule.conditions:
        detail = f"The rule {rule.name} covers this host, and cannot see into a raw tunnel. {ASK}"
    else:
        detail = (
            f"The rule {rule.name} forbids this request. {rule.grounds(views)}{eval_error} {ASK}"
        )
    details = rule.details(views)
    return Decision(Reason.DENIED_BY_RULE, rule.name, detail, details=details, quiet=rule.quiet)
