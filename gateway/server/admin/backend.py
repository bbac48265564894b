"""What the admin API's routes act on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from gateway.grants.approvals.answers import Answers
from gateway.grants.policy_directory import PolicyDirectory
from gateway.grants.principal import Principal
from gateway.grants.registry import Registry
from gateway.grants.store import Grants
from gateway.server.admin.audit_log import AuditLog
from gateway.server.admin.credential_admin import CredentialAdmin
from gateway.server.admin.tokens import StoredTokens
from gateway.storage.space import Space


class EnvironmentProvider(Protocol):
    """What a sandbox needs in order to use the gateway."""

    @property
    def ca(self) -> str: ...

    async def trust_files(self) -> tuple[bytes, bytes]: ...

    async def env(
        self,
        token: str,
        placeholders: Mapping[str, str],
        trust_dir: str | None,
        proxy_url: str | None,
    ) -> Mapping[str, str]: ...


@dataclass(frozen=True, slots=True)
class Backend:
    """One field for each resource. Each is used on the event loop, and knows nothing of HTTP."""

    credentials: CredentialAdmin
    tokens: StoredTokens | None = None
    handout: EnvironmentProvider | None = None
    approvals: Answers | None = None
    audit: AuditLog | None = None
    space: Space = field(default_factory=Space)
    # Only a gateway for many sandboxes has these three.
    grants: Grants | None = None
    policy_directory: PolicyDirectory | None = None
    registry: Registry | None = None
    sole: Principal | None = None
    """In a gateway for one sandbox, its grant and policy."""
