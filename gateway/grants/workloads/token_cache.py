"""Caches the result of verifying each token, and limits the rate at which new ones are checked."""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Sequence

from cachetools import LRUCache

from gateway.core.errors import Denial, Reason
from gateway.core.logs import event
from gateway.core.rate_limit import TokenBucket, TokenBuckets
from gateway.grants.workloads.subjects import (
    Subject,
    TokenRejected,
    Unverifiable,
    Verifier,
    unverified_claims,
)

TRUSTED_FOR = 30.0
_REFUSED_FOR = 5.0
_UNVERIFIABLE_FOR = 1.0
_MOST_KEPT = 20_000
_UNKNOWN = "the token is neither a grant's nor one of a platform that this gateway knows"
UNVERIFIABLE = "the gateway cannot check this sandbox's token just now; try again shortly"


class TokenCache:
    """Kept by each token's hash. Bad ones are kept apart, so that they push no good one out."""

    def __init__(self, verifiers: Sequence[Verifier], clock: Callable[[], float]) -> None:
        self._verifiers = verifiers
        self._clock = clock
        self._good: LRUCache[bytes, tuple[float, Subject]] = LRUCache(_MOST_KEPT)
        self._bad: LRUCache[bytes, tuple[float, float, Reason, str]] = LRUCache(_MOST_KEPT)
        self._asking: dict[bytes, asyncio.Task[Subject | tuple[Reason, str]]] = {}
        self._new_tokens = TokenBucket(size=200, rate=100)
        self._bad_tokens_by_address = TokenBuckets(size=50, rate=2)
        self._cause: str | None = None

    async def subject(self, token: bytes, address: str) -> tuple[Subject, float]:
        """Whose token it is, and when that was verified. Raises Denial."""
        key, now = hashlib.sha256(token).digest(), self._clock()
        if good := self._good.get(key):
            at, subject = good
            if at <= now < min(at + TRUSTED_FOR, subject.expires):
                return subject, at
        if (bad := self._bad.get(key)) and bad[0] <= now < bad[1]:
            raise _denial(*bad[2:])
        if key not in self._asking:
            verifier = self._verifier_of(token, now)
            if not (
                good or self._bad_tokens_by_address.take(address, now, shared=self._new_tokens)
            ):
                detail = "too many new tokens are being checked; try again shortly"
                raise _denial(Reason.OVERLOADED, detail)
            charged = None if good else address
            self._asking[key] = asyncio.create_task(self._verify(verifier, token, key, charged))
        result = await asyncio.shield(self._asking[key])
        if not isinstance(result, Subject):
            raise _denial(*result)
        return result, now

    def _verifier_of(self, token: bytes, now: float) -> Verifier:
        claims = unverified_claims(token)
        for verifier in self._verifiers:
            if verifier.takes(claims):
                try:
                    verifier.screen(claims, now)
                except TokenRejected as error:
                    raise Denial(Reason.UNAUTHENTICATED, str(error)) from None
                return verifier
        raise Denial(Reason.UNAUTHENTICATED, _UNKNOWN)

    async def _verify(
        self, verifier: Verifier, token: bytes, key: bytes, charged: str | None
    ) -> Subject | tuple[Reason, str]:
        began = self._clock()
        try:
            subject = await verifier.verify(token, known=charged is None)
        except TokenRejected as error:
            self._good.pop(key, None)
            self._note(None)
            lasts, result = _REFUSED_FOR, (Reason.UNAUTHENTICATED, str(error))
        except Exception as error:  # Also a bug, whose text might quote the token.
            self._note(str(error) if isinstance(error, Unverifiable) else type(error).__name__)
            lasts, result = _UNVERIFIABLE_FOR, (Reason.IDENTITY_UNAVAILABLE, UNVERIFIABLE)
        else:
            self._note(None)
            if charged is not None:  # Many good sandboxes may share one address.
                self._bad_tokens_by_address.refund(charged)
            self._good[key] = began, subject
            return subject
        finally:
            del self._asking[key]
        self._bad[key] = (began, self._clock() + lasts, *result)
        return result

    def _note(self, cause: str | None) -> None:
        if cause is not None and cause != self._cause:
            event(logging.ERROR, "identity_unavailable", cause=cause)
        elif cause is None and self._cause is not None:
            event(logging.INFO, "identity_recovered")
        self._cause = cause


def _denial(reason: Reason, detail: str) -> Denial:
    return Denial(reason, detail, retry_after=1 if reason.status == 503 else None)
