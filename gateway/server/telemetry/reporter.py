"""Turns each finished request into metrics and a log line."""

import logging
import time
from collections.abc import Callable

from gateway.core.errors import Reason
from gateway.core.rate_limit import TokenBucket
from gateway.core.values import Decision, Outcome, Request
from gateway.proxy.observer import verdict
from gateway.server.telemetry.metrics import RequestMetrics

_LINES_PER_SECOND = 10
_BURST = 50
_LONGEST_TEXT = 512
_EVENTS = {"allow": "request_failed", "deny": "request_denied", "report": "request_reported"}
_NEEDS_LOGIN = (
    "the upstream refused a request whose own login was dropped: "
    "give its rule a `credential`, or `anonymous: false`"
)

_log = logging.getLogger(__name__)


class Reporter:
    """The pipeline's observer. A sandbox that floods it with denials cannot flood the log."""

    def __init__(
        self, metrics: RequestMetrics, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._metrics = metrics
        self._clock = clock
        self._lines = TokenBucket(_BURST, _LINES_PER_SECOND)
        self._unlogged = 0

    def finished(
        self, request_id: str, request: Request, decision: Decision, outcome: Outcome | None
    ) -> None:
        denial = outcome.denial if outcome else None
        label, reason = verdict(decision, outcome)
        self._metrics.count(label, reason, outcome)

        refused = outcome is not None and not denial and outcome.status in (401, 403)
        if refused and "login_dropped" in decision.details and self._may_log():
            where = {"request_id": request_id, "host": request.host, "rule": decision.rule}
            _log.warning("login_dropped", extra={"fields": where | {"detail": _NEEDS_LOGIN}})

        level = logging.DEBUG if reason is Reason.ALLOWED else logging.INFO
        if not _log.isEnabledFor(level):
            return
        if reason is Reason.ALLOWED:
            event = "request_allowed"
        elif self._may_log():
            event = _EVENTS[label]
        else:
            return
        fields: dict[str, object] = {
            "request_id": request_id,
            "reason": reason.value,
            "method": request.method[:_LONGEST_TEXT],
            "scheme": request.scheme,
            "host": request.host[:_LONGEST_TEXT],
            "port": request.port,
            "path": request.path[:_LONGEST_TEXT],
            "rule": (denial and denial.rule) or decision.rule,
            "detail": (denial.detail if denial else decision.detail)[:_LONGEST_TEXT] or None,
        }
        if outcome is not None:
            fields |= {"status": outcome.status, "duration_ms": round(outcome.duration_ms, 1)}
        _log.log(level, event, extra={"fields": fields})

    def flush(self) -> None:
        """Say how many lines have been left out since this was last said."""
        if self._unlogged:
            _log.info("requests_not_logged", extra={"fields": {"count": self._unlogged}})
            self._unlogged = 0

    def _may_log(self) -> bool:
        allowed = self._lines.take(self._clock())
        self._unlogged += not allowed
        return allowed
