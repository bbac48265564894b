"""What a span says of a request: a part of its audit row, with no header, query or body.

The names without `gateway.` are those of OpenTelemetry's conventions for HTTP.
"""

from gateway.core.values import Decision, Outcome, Request
from gateway.proxy.exchange import Exchange
from gateway.proxy.observer import verdict

type Attributes = dict[str, str | int | float | bool]

_LONGEST = 256
_METHODS = frozenset(
    {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"}
)


def name(request: Request) -> str:
    """Backends index names, so a sandbox may not invent them."""
    return request.method if request.method in _METHODS else "HTTP"


def of_request(
    exchange: Exchange, request: Request, decision: Decision, outcome: Outcome | None
) -> Attributes:
    decided, reason = verdict(decision, outcome)
    values = _target(request) | {
        "url.scheme": request.scheme,
        # What could not be read as a request may have anything in its path's place.
        "url.path": request.path if exchange.request else None,
        "client.address": exchange.downstream.address,
        "http.response.status_code": outcome.status if outcome else decision.reason.status,
        "gateway.request_id": exchange.id,
        "gateway.tenant": exchange.grant.tenant,
        "gateway.grant": exchange.grant.id,
        "gateway.decision": decided,
        "gateway.reason": reason.value,
    }
    return _tidy(values)


def of_decision(exchange: Exchange, decision: Decision) -> Attributes:
    approval = exchange.approval or (exchange.denial.approval if exchange.denial else None)
    values: dict[str, object] = {
        "gateway.decision": verdict(decision, None)[0],
        "gateway.reason": decision.reason.value,
        "gateway.enforced": decision.enforced,
        "gateway.policy": exchange.policy.name,
        "gateway.rule": decision.rule,
        "gateway.approval": approval,
        "gateway.approval_wait_ms": exchange.timing.approval_wait * 1000 or None,
    }
    return _tidy(values)


def of_call(
    exchange: Exchange, request: Request, decision: Decision, outcome: Outcome
) -> Attributes:
    answered = exchange.timing.upstream_answered is not None
    values = _target(request) | {
        "network.peer.address": outcome.address,
        "http.response.status_code": exchange.status if answered else None,
        "gateway.credential": decision.credential,
        "gateway.bytes_up": outcome.bytes_up,
        "gateway.bytes_down": outcome.bytes_down,
        "gateway.redactions": outcome.redactions,
    }
    return _tidy(values)


def _target(request: Request) -> dict[str, object]:
    return {
        "http.request.method": request.method if request.method in _METHODS else "_OTHER",
        "server.address": request.host,
        "server.port": request.port,
    }


def _tidy(values: dict[str, object]) -> Attributes:
    kept: Attributes = {}
    for key, value in values.items():
        if isinstance(value, int | float):
            kept[key] = value
        elif isinstance(value, str) and value:
            # One lone surrogate would fail the encoding of a whole batch.
            text = value[:_LONGEST]
            kept[key] = text if text.isprintable() else ascii(text)[1:-1][:_LONGEST]
    return kept
