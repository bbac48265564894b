"""Every decision that a policy may give for a request of which only a part is known.

A request is let out by strict tests that hold and generous ones that fail. So two suppositions
bound the answer: that each test that cannot be told goes the request's way, and that none does.
"""

from dataclasses import dataclass, replace

from gateway.core.http.canonical import RawRequest, Tunnel
from gateway.core.values import Decision, Reason
from gateway.policy.eval.conditions import Condition
from gateway.policy.eval.policy import Policy
from gateway.policy.eval.rules import AllowRule, AnyRule, ApprovalRule
from gateway.policy.eval.ruleset import RuleSet
from gateway.policy.eval.views import RequestViews
from gateway.policy.tools.decide import judge
from gateway.policy.tools.recorded_request import Past
from gateway.policy.tools.replay.evidence import BODY, Evidence, Unrecorded


@dataclass(slots=True)
class Possible:
    decisions: list[Decision]
    missing: dict[str, str]
    """By rule, what it reads that was not recorded."""


class Suppositions:
    def __init__(self, policy: Policy) -> None:
        self._actual = policy
        guard = policy.guard and replace(policy.guard, rules=self._rulebook(policy.guard.rules))
        self._policy = replace(policy, rules=self._rulebook(policy.rules), guard=guard)
        again = bool(guard) or any(isinstance(r, ApprovalRule) for r in policy.rules.in_order)
        self._narrows = {rule.name: _read_to_narrow(rule, again) for rule in policy.allow}

    def possible(self, past: Past) -> Possible:
        judged = self._actual.views(past.request, None, past.grant).judges_messages
        self._evidence, self._missing = Evidence(past, judges_messages=judged), dict[str, str]()
        self._hopeful, self._passed_over = True, set[str | None]()
        decisions = [self._decide(past)]
        if self._missing and decisions[0].allowed:
            # Any of the rules that may match could be the first that does, with its credential.
            while (last := decisions[-1]).allowed and last.rule not in self._passed_over:
                self._passed_over.add(last.rule)
                decisions.append(self._decide(past))
            self._hopeful = False
            decisions.append(self._decide(past))
        for decision in [each for each in decisions if each.allowed]:
            rule = decision.rule or ""
            echo = "the method override" if decision.credential and past.overrides_method else None
            if missing := self._narrows.get(rule) or echo:
                self._missing[rule] = missing
                decisions.append(Decision(Reason.DENIED_BY_RULE, rule))
        return Possible(decisions, self._missing)

    def answer(self, rule: str, condition: Condition, *, matches_all: bool) -> bool:
        try:
            return self._evidence.holds(condition, matches_all=matches_all)
        except Unrecorded as missing:
            self._missing.setdefault(rule, str(missing))
            return matches_all == (self._hopeful and rule not in self._passed_over)

    def _decide(self, past: Past) -> Decision:
        request = past.request
        tunnel = Tunnel(request.scheme, request.host, request.port, request.host)
        headers = ((b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")) * request.websocket
        # The conditions go by the evidence, so this one needs neither the path nor the query.
        raw = RawRequest(request.method.encode(), b"", b"", b"/", headers, "1.0", tunnel)
        return judge(self._policy, raw, None, past.grant)[1]

    def _rulebook(self, rules: RuleSet) -> RuleSet:
        return RuleSet(dict(enumerate(map(self._rule, rules.in_order))))

    def _rule(self, rule: AnyRule) -> AnyRule:
        def supposed(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
            return tuple(_Supposed(self, rule.name, each) for each in conditions)

        unless = tuple(replace(each, conditions=supposed(each.conditions)) for each in rule.unless)
        if isinstance(rule, AllowRule):
            rule = replace(rule, websocket=rule.permits_upgrade, narrowing=None, recording=None)
        return replace(rule, conditions=supposed(rule.conditions), unless=unless)


def _read_to_narrow(rule: AllowRule, judged_again: bool) -> str | None:
    """Narrowing may refuse a request, or make it one that the guardrails refuse or that waits."""
    changes = rule.narrowing.changes if rule.narrowing else []
    if any(change.field.place in ("json", "form") for change in changes):
        return BODY
    is_read = any(judged_again or change.verb == "max" for change in changes)
    return "the values to narrow" if is_read else None


@dataclass(frozen=True, slots=True)
class _Supposed:
    suppositions: Suppositions
    rule: str
    condition: Condition

    @property
    def wants(self) -> str:
        return self.condition.wants

    def matches_all(self, views: RequestViews) -> bool:
        return self.suppositions.answer(self.rule, self.condition, matches_all=True)

    def matches_any(self, views: RequestViews) -> bool:
        return self.suppositions.answer(self.rule, self.condition, matches_all=False)
