"""`/v1/credentials`."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel

from gateway.server.admin.api.context import Admin, AdminOrAuditor, Gateway, no_other_query
from gateway.server.admin.credential_admin import CredentialStatus, Switched

router = APIRouter(prefix="/credentials", tags=["credentials"])

_Tenant = Annotated[str | None, Query(description="For this tenant alone.")]


class CredentialList(BaseModel):
    items: list[CredentialStatus]


@router.get("")
async def list_credentials(caller: AdminOrAuditor, gateway: Gateway) -> CredentialList:
    """Each credential's health, age and expiry. Never its value."""
    return CredentialList(items=await gateway.credentials.statuses())


# `path`, since a name may hold a slash.
@router.post("/{name:path}/disable", dependencies=[Depends(no_other_query("tenant", "force"))])
async def disable_credential(
    name: str,
    caller: Admin,
    gateway: Gateway,
    tenant: _Tenant = None,
    force: Annotated[bool, Query(description="Take a name that no policy has had.")] = False,
) -> Switched:
    """Deny its requests, end its open streams, and revoke what was minted for it."""
    return await gateway.credentials.disable(name, caller.actor, tenant=tenant, force=force)


@router.post("/{name:path}/enable", dependencies=[Depends(no_other_query("tenant"))])
async def enable_credential(
    name: str, caller: Admin, gateway: Gateway, tenant: _Tenant = None
) -> Switched:
    """Undo `disable`."""
    return await gateway.credentials.enable(name, caller.actor, tenant=tenant)
