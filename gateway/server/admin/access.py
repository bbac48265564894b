"""Who is calling the admin API."""

from dataclasses import dataclass
from enum import StrEnum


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
