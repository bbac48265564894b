"""A policy with its parameters filled in, and the decision that it gives for a request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from gateway.core.formats.body import Body
from gateway.core.values import Decision, Denial, Grant, Limits, Narrowed, Quota, Reason, Request
from gateway.policy.eval.conditions import Methods, holds_generously
from gateway.policy.eval.confinement import Confinement
from gateway.policy.eval.credential import AwsSigV4, Credential
from gateway.policy.eval.guardrails import Guard
from gateway.policy.eval.hosts import origin
from gateway.policy.eval.model_calls import (
    is_responses_handshake,
    unlisted_fields,
    with_removed,
    without_fields,
)
from gateway.policy.eval.rules import AllowRule
from gateway.policy.eval.ruleset import ASK, NearMiss, Rulebook
from gateway.policy.eval.views import Readings
from gateway.policy.load.included_files import Origin
from gateway.policy.load.s3_headers import unnamed_s3_header
from gateway.policy.load.schema import CredentialSpec

# Both have the upstream send the request back, credential and all. TRACK is IIS's name for it.
_ECHO = Methods(["TRACE", "TRACK"])
_NO_ECHO = (
    "TRACE is refused on a rule with a credential, as is a request whose "
    "method override is TRACE or cannot be read. Use another method."
)


@dataclass(frozen=True, slots=True, eq=False, repr=False, kw_only=True, weakref_slot=True)
class Policy:
    name: str
    digest: str
    params: Mapping[str, str]
    """Those that were given, and the defaults of the others."""
    credentials: Mapping[str, Credential]
    origins: Mapping[str, Origin[CredentialSpec]]
    """Where each credential is written."""
    sandbox: Confinement
    presets: frozenset[str] = frozenset()
    """The names of those that it is made of."""
    files: Sequence[Path]
    """What it was read from, the policy's own file first."""
    rules: Rulebook
    guard: Guard | None
    quotas: tuple[Quota, ...]
    """Those at the top level of its files and of the guardrails'."""
    limits: Limits
    _with_quotas: dict[int, Decision] = field(default_factory=dict, init=False)
    """By the id of a rule's standing decision. Copying one costs more than all else in deciding."""

    @property
    def allow(self) -> list[AllowRule]:
        return [rule for rule in self.rules.in_order if isinstance(rule, AllowRule)]

    def decide(
        self, request: Request, body: Body | None = None, grant: Grant | None = None
    ) -> Decision:
        """Raises NeedsBody if a rule has to read more of the body, or Denial if that is large."""
        readings = self.readings(request, body, grant)
        if refusal := (self.guard and self.guard.refusal(readings)) or self.rules.refusal(readings):
            return refusal
        match = self.rules.match(readings)
        if match is None:
            # Report mode lets it out, and must not be a way around approvals and limits.
            return self._restricted(self._limited(self._unmatched(readings)), readings, readings)
        rule, decision = match
        if self.quotas:
            if id(decision) not in self._with_quotas:
                self._with_quotas[id(decision)] = self._limited(decision)
            decision = self._with_quotas[id(decision)]
        sent = readings
        if rule.conditions or rule.unless or rule.narrowing or rule.recording:
            decision, sent = self._applied(rule, decision, readings, body)
            if not decision.allowed:
                return decision
        if decision.credential is not None and holds_generously(_ECHO, sent):
            return Decision(Reason.DENIED_BY_RULE, rule.name, _NO_ECHO, details=decision.details)
        name = decision.credential
        signed = name is not None and isinstance(self.credentials[name].inject, AwsSigV4)
        if signed and (detail := unnamed_s3_header(rule, readings, sent)):
            return Decision(Reason.DENIED_BY_RULE, rule.name, detail, details=decision.details)
        if self.guard:
            decision = self.guard.bounded(decision, sent)
        return self._restricted(decision, readings, sent)

    @property
    def denies_addresses(self) -> bool:
        return self.rules.denies_addresses or bool(self.guard and self.guard.rules.denies_addresses)

    def refusal_at(
        self,
        address: str,
        port: int,
        readings: Readings,
        body: Body | None,
        narrowed: Narrowed | None,
    ) -> Decision | None:
        """By a deny rule on an address that the request's host has resolved to."""
        guarded = self.guard and self.guard.rules.refusal_at(address, port, readings)
        if self.guard and narrowed and not guarded:
            sent, _ = self._as_sent(narrowed, readings, body)
            guarded = self.guard.rules.refusal_at(address, port, sent)
        return guarded or self.rules.refusal_at(address, port, readings)

    def nearest(
        self, request: Request, body: Body | None = None, grant: Grant | None = None
    ) -> NearMiss | None:
        """For a request that no rule allows. None if no allow rule names its host."""
        return self.rules.nearest(self.readings(request, body, grant))

    def tunnel_kind(self, host: str, port: int) -> Literal["tls", "tcp"] | None:
        """The kind of raw tunnel that the first allow rule for host:port gives, if it gives one."""
        return self.rules.tunnel_kind(host, port)

    def mentions(self, host: str, port: int) -> bool:
        """Whether some allow rule covers host:port under some scheme."""
        return self.rules.mentions(host, port)

    def readings(self, request: Request, body: Body | None, grant: Grant | None) -> Readings:
        """Whichever rule allows a socket, one that reads model calls has its messages judged."""
        judged = is_responses_handshake(request) and (
            self.rules.reads_model_calls(request)
            or (self.guard is not None and self.guard.rules.reads_model_calls(request))
        )
        return Readings(request, body, grant, judges_messages=judged)

    def _applied(
        self, rule: AllowRule, decision: Decision, readings: Readings, body: Body | None
    ) -> tuple[Decision, Readings]:
        """The rule's decision with its details and narrowing, and the request that will be sent."""
        details, narrowed = rule.details(readings), None
        if unlisted := unlisted_fields(rule.conditions, readings):
            narrowed, details = without_fields(unlisted, readings), with_removed(details, unlisted)
            readings, body = self._as_sent(narrowed, readings, body)
        if rule.narrowing is not None:
            try:
                further, changes = rule.narrowing.apply(readings)
            except Denial as denial:
                if denial.reason is not Reason.DENIED_BY_RULE:
                    raise
                return Decision(denial.reason, rule.name, denial.detail, details=details), readings
            details |= changes
            if further is not None:
                readings, body = self._as_sent(further, readings, body)
                keeps_body = narrowed is not None and further.body is None
                narrowed = replace(further, body=readings.body.data) if keeps_body else further
        # Or a policy could write into a request what the guardrails forbid.
        if refusal := narrowed and self.guard and self.guard.refusal(readings):
            return replace(refusal, details=details | dict(refusal.details)), readings
        if rule.recording is not None:
            details |= rule.recording.of(readings)
        if details or narrowed:
            decision = replace(decision, details=details, narrowed=narrowed)
        return decision, readings

    def _pruned(self, decision: Decision, sent: Readings) -> tuple[Decision, Readings]:
        """Without the unknown fields of a model call that an `unless` or the ceiling lets out."""
        unlisted = self.rules.unlisted_fields(sent)
        if self.guard:
            unlisted += self.guard.unlisted_fields(sent)
        if not unlisted:
            return decision, sent
        narrowed, details = without_fields(unlisted, sent), with_removed(decision.details, unlisted)
        sent, _ = self._as_sent(narrowed, sent, None)
        if refusal := self.guard and self.guard.refusal(sent):
            return replace(refusal, details=details | dict(refusal.details)), sent
        return replace(decision, details=details, narrowed=narrowed), sent

    def _as_sent(
        self, narrowed: Narrowed, readings: Readings, body: Body | None
    ) -> tuple[Readings, Body | None]:
        if narrowed.body is not None:
            body = Body(narrowed.request, narrowed.body, limits=self.limits)
        elif body is not None:  # Its headers say how it is read.
            body = Body(narrowed.request, body.data, complete=body.complete, limits=self.limits)
        return self.readings(narrowed.request, body, readings.grant), body

    def _limited(self, decision: Decision) -> Decision:
        return replace(decision, quotas=decision.quotas + self.quotas) if self.quotas else decision

    def _restricted(self, decision: Decision, asked: Readings, sent: Readings) -> Decision:
        """With the approval and the ceiling's quotas, whichever rule lets the request out."""
        if asked.judges_messages:
            decision = replace(decision, judges_messages=True)
        decision, sent = self._pruned(decision, sent)
        if decision.reason is Reason.DENIED_BY_RULE:
            return decision
        if self.guard and (quotas := self.guard.quotas(sent)):
            decision = replace(decision, quotas=decision.quotas + quotas)
        for rules in (self.guard.rules, self.rules) if self.guard else (self.rules,):
            for readings in (sent,) if sent is asked else (sent, asked):
                if rule := rules.asking(readings):
                    details = rule.details(sent) | dict(decision.details)
                    details.pop("refused_refs", None)  # They only wait.
                    return replace(decision, approval=rule.needed, details=details)
        return decision

    def _unmatched(self, readings: Readings) -> Decision:
        request = readings.request
        to = origin(request.scheme, request.host, request.port)
        near = self.rules.nearest(readings)
        if near is None:
            return Decision(Reason.NO_MATCHING_RULE, detail=f"No rule allows {to}. {ASK}")
        detail = f"No rule allows this request to {to}. {near} {ASK}"
        return Decision(Reason.NO_MATCHING_RULE, detail=detail, details=near.details)
