"""What a running gateway would decide. Explain, test and replay all ask here."""

from gateway.core.formats.body import Body
from gateway.core.http.canonical import RawRequest, canonicalise
from gateway.core.values import Decision, Denial, Grant, Limits, Reason, Request
from gateway.policy.eval.policy import Policy

_LIMITS = Limits()


def judge(
    policy: Policy, raw: RawRequest, body: bytes | None, grant: Grant | None
) -> tuple[Request | None, Decision]:
    """The request as it is judged (None if it is refused unread), and the decision.

    `body` is as sent, and None if it is not known: a rule that has to read it then raises
    NeedsBody.
    """
    request = None
    try:
        request = _as_received(policy, canonicalise(raw, _LIMITS))
        held = Body(request, b"") if request.is_tunnel else _held(request, body)
        decision = policy.decide(request, held, grant)
    except Denial as denial:
        return request, Decision(denial.reason, denial.rule, denial.detail)
    if request.is_tunnel and decision.allowed and not _opens(policy, request):
        detail = "An earlier rule has this host and port read as HTTP. Move the tunnel's rule up."
        return None, Decision(Reason.NO_MATCHING_RULE, detail=detail)
    return request, decision


def verdict_of(decision: Decision) -> str:
    if not decision.allowed:
        return "deny"
    return "require_approval" if decision.approval else "allow"


def deciding_rule(decision: Decision) -> str | None:
    """The rule that gives the verdict."""
    return decision.approval.rule if decision.allowed and decision.approval else decision.rule


def _as_received(policy: Policy, request: Request) -> Request:
    """All but plain HTTP starts with a CONNECT, which the policy may make a raw tunnel."""
    if request.scheme != "http" and (kind := policy.tunnel_kind(request.host, request.port)):
        return Request("CONNECT", kind, request.host, request.port)
    return request


def _opens(policy: Policy, tunnel: Request) -> bool:
    return policy.tunnel_kind(tunnel.host, tunnel.port) is not None


def _held(request: Request, body: bytes | None) -> Body | None:
    return None if body is None else Body(request, body, limits=_LIMITS)
