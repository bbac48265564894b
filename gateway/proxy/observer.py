"""How metrics, logs and traces learn of each request."""

from typing import Protocol

from gateway.core.errors import Reason
from gateway.core.values import Decision, Outcome, Request
from gateway.proxy.exchange import Exchange


class Observer(Protocol):
    def finished(
        self, request_id: str, request: Request, decision: Decision, outcome: Outcome | None
    ) -> None:
        """Called once for each request. A denied one has no outcome."""


class Tracer(Protocol):
    def inject_trace_context(self, exchange: Exchange, request: Request) -> Request:
        """Called just before the upstream is opened, and returns the request to send.

        The request has its credential by now, and may be signed.
        """

    def finished(
        self, exchange: Exchange, request: Request, decision: Decision, outcome: Outcome | None
    ) -> None:
        """Called whenever the observer is, with `exchange.timing.ended` set."""


def verdict(decision: Decision, outcome: Outcome | None) -> tuple[str, Reason]:
    """`allow`, `deny` or `report`, as in the request's audit row, and the reason."""
    decided = "allow" if decision.allowed else "deny" if decision.enforced else "report"
    if outcome is None or outcome.denial is None:
        return decided, decision.reason
    reason = outcome.denial.reason
    if not outcome.sent and not reason.blames_upstream:
        return "deny", reason
    return decided, reason
