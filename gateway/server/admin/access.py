"""Who is calling the admin API."""

import hashlib
import hmac
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol


class Role(StrEnum):
    ADMIN = "admin"
    HARNESS = "harness"
    APPROVER = "approver"
    AUDITOR = "auditor"


STATE_TOKEN_NAME = "admin"


@dataclass(frozen=True, slots=True)
class AdminPrincipal:
    name: str
    role: Role
    tenant: str | None = None
    """The one tenant that it is confined to, if any."""

    @property
    def actor(self) -> str:
        """How the audit log names it."""
        return f"token:{self.name}"


class Tokens(Protocol):
    async def identify(self, token: bytes) -> AdminPrincipal | None:
        """May raise StoreError."""


class StateToken:
    """The token in the state directory, which may do everything, and after it the `others`.

    It needs no database, so it works on the day that the database does not.
    """

    def __init__(self, token: str, others: Tokens | None = None) -> None:
        self._digest = hashlib.sha256(token.encode()).digest()
        self._others = others

    async def identify(self, token: bytes) -> AdminPrincipal | None:
        # Digests have one length, so the time taken does not tell the token's either.
        if hmac.compare_digest(hashlib.sha256(token).digest(), self._digest):
            return AdminPrincipal(STATE_TOKEN_NAME, Role.ADMIN)
        return None if self._others is None else await self._others.identify(token)
