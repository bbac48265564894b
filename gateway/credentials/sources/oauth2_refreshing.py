"""Spends each refresh token once, however many credentials and processes share it.

A server may take a second use of a rotated token for theft, and revoke the authorisation. So a
refresh holds the row's lease from before the call until its outcome is stored, and the others
wait, and take the access token from the row.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass

from gateway.credentials.secret import SecretError
from gateway.credentials.sources.oauth2_store import (
    LEASE_SECONDS,
    AccessToken,
    OAuthTokens,
    TokenRow,
)
from gateway.credentials.sources.provider import IssuedSecret
from gateway.storage.errors import StoreError

WAIT_SECONDS = 5.0
_POLL_SECONDS = 0.05
_RETRY_SECONDS = 0.25


@dataclass(frozen=True, slots=True, repr=False)
class Redeemed:
    successor: str | None
    """The new refresh token, if the server rotated it."""
    outcome: IssuedSecret | SecretError


type Redeem = Callable[[str], Awaitable[Redeemed]]

# A refresh outlives whoever asked for it, and the event loop keeps no task alive.
_UNFINISHED: set[asyncio.Task[object]] = set()


async def obtain(row: TokenRow, cache_key: str, redeem: Redeem, other_than: bytes) -> IssuedSecret:
    """Raises SecretError or StoreError. If it is cancelled, a refresh that has begun goes on."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        tokens, free = await row.look()
        if (token := tokens.access.get(cache_key)) and token.value.encode() != other_than:
            left = min(token.expires - time.time(), token.lifetime)
            if left > token.lifetime / 2:
                return IssuedSecret(token.value.encode(), left, used=(tokens.refresh.encode(),))
        if free:
            issued = await asyncio.shield(_detach(_refresh(row, tokens, cache_key, redeem)))
            if issued:
                return issued
        if time.monotonic() >= deadline:
            raise SecretError(
                "another refresh with the same token has not ended; if its process died, "
                "this one takes over within 20 seconds",
                retry_after=1.0,
            )
        await asyncio.sleep(_POLL_SECONDS)


async def settle() -> None:
    """Give refreshes that have begun a last chance to store their tokens, before a stop."""
    deadline = time.monotonic() + WAIT_SECONDS
    while _UNFINISHED and (left := deadline - time.monotonic()) > 0:
        await asyncio.wait(_UNFINISHED, timeout=left)


async def _refresh(
    row: TokenRow, tokens: OAuthTokens, cache_key: str, redeem: Redeem
) -> IssuedSecret | None:
    """None if another has the lease."""
    if not await row.claim():
        return None
    began, fresh = time.time(), None
    heartbeat = asyncio.create_task(_keep_lease(row))
    try:
        redeemed = await redeem(tokens.refresh)
        newest = redeemed.successor or tokens.refresh
        access = {key: token for key, token in tokens.access.items() if token.expires > began}
        issued = redeemed.outcome
        if isinstance(issued, SecretError):
            fresh = OAuthTokens(newest, access) if redeemed.successor else None
            raise issued
        lifetime = issued.lifetime or 0.0
        access[cache_key] = AccessToken(issued.value.decode(), began + lifetime, lifetime)
        fresh = OAuthTokens(newest, access)
    finally:
        heartbeat.cancel()
        try:
            await row.release(fresh)
        except StoreError:
            _detach(_release_at_last(row, fresh))
            raise
    used = (*issued.used, *{tokens.refresh.encode(), newest.encode()})
    return IssuedSecret(issued.value, lifetime, used=used)


async def _keep_lease(row: TokenRow) -> None:
    pause = LEASE_SECONDS / 5
    while True:
        await asyncio.sleep(pause)
        try:
            await row.extend()
            pause = LEASE_SECONDS / 5
        except StoreError:
            pause = _RETRY_SECONDS


async def _release_at_last(row: TokenRow, tokens: OAuthTokens | None) -> None:
    """Until the store is back, this task has the only copy of a rotated token."""
    while True:
        await asyncio.sleep(_RETRY_SECONDS)
        with contextlib.suppress(StoreError):
            return await row.release(tokens)


def _detach[T](work: Coroutine[None, None, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _UNFINISHED.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[object]) -> None:
    _UNFINISHED.discard(task)
    if not task.cancelled():
        task.exception()  # Nobody may be left to hear of it, and the next fetch finds out anew.
