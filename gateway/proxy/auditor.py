"""Tells the audit log, the observer and the sandbox what became of a request."""

import logging
from dataclasses import replace
from time import monotonic

from gateway.audit.write.recorder import Recorder
from gateway.core.http.canonical import sketch
from gateway.core.values import Decision, Denial, Outcome, Reason, Request
from gateway.proxy.exchange import Passage
from gateway.proxy.interfaces import ClientGone, aborted
from gateway.proxy.observer import Observer, Tracer

log = logging.getLogger(__name__)

_UPSTREAM_FAILURES = (Reason.UPSTREAM_UNREACHABLE, Reason.UPSTREAM_UNREADABLE)


class Ledger:
    def __init__(self, audit: Recorder, observer: Observer, tracer: Tracer | None = None) -> None:
        self._audit = audit
        self._observer = observer
        self._tracer = tracer

    async def record(self, passage: Passage, request: Request, decision: Decision) -> None:
        """Returns once the decision is committed. Raises Denial if it cannot be."""
        passage.decision, passage.traceparent = decision, passage.grant.traceparent
        try:
            await self._audit.decision(
                passage.id,
                request,
                replace(decision, details={**passage.notes, **decision.details})
                if passage.notes
                else decision,
                grant=passage.grant,
                client_address=passage.client.address,
                policy=passage.policy.name,
                policy_digest=passage.policy.digest,
                approval=passage.approval or (passage.denial.approval if passage.denial else None),
            )
        finally:
            passage.timing.decided = monotonic()

    def onward(self, passage: Passage, request: Request) -> Request:
        """The request as it leaves, now."""
        if self._tracer is not None:
            request = self._tracer.onward(passage, request)
        passage.timing.upstream_started = monotonic()
        return request

    async def conclude(self, passage: Passage) -> None:
        try:
            await self._record_ending(passage)
        except Exception:
            log.exception("internal_error", extra={"fields": {"request_id": passage.id}})
        denial = passage.denial
        if denial is not None and denial.reason is Reason.REQUEST_ABORTED:
            passage.client.reset(flush=False)
        elif denial is not None and passage.status is None:
            try:
                await passage.client.deny(denial, passage.id, passage.body)
            except ClientGone:
                passage.client.reset(flush=False)
        elif denial is not None or not passage.answered:
            # What an upstream sent before it failed would have arrived without a gateway too.
            passage.client.reset(flush=denial is not None and denial.reason in _UPSTREAM_FAILURES)

    async def _record_ending(self, passage: Passage) -> None:
        request = passage.request or sketch(passage.client.raw)
        denial, allowed = passage.denial, passage.decision
        stored = denial is None or denial.reason is not Reason.AUDIT_UNAVAILABLE
        if allowed is not None and stored:
            outcome = passage.outcome()
            self._audit.outcome(passage.id, outcome)
            self._tell(passage, request, allowed, outcome)
        else:
            denial = denial or _left(passage)
            decision = Decision(
                denial.reason,
                denial.rule,
                denial.detail,
                details={**(passage.judged.details if passage.judged else {}), **denial.details},
                quiet=denial.quiet,
            )
            if stored:
                try:
                    await self.record(passage, request, decision)
                except Denial:
                    log.debug("denial_not_recorded", extra={"fields": {"request_id": passage.id}})
            self._tell(passage, request, decision, None)

    def _tell(
        self, passage: Passage, request: Request, decision: Decision, outcome: Outcome | None
    ) -> None:
        passage.timing.ended = monotonic()
        self._observer.finished(passage.id, request, decision, outcome)
        if self._tracer is not None:
            self._tracer.finished(passage, request, decision, outcome)


def _left(passage: Passage) -> Denial:
    """Why a request that nothing refused was never handed to the audit log."""
    if passage.judged is None:
        return aborted("the client left before its request could be decided")
    waited = "while its request waited for approval" if passage.waits_for_approval else "early"
    return aborted(f"the client left {waited}; nothing was sent", passage.judged.rule)
