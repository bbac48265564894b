"""`/v1/tenants`."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from gateway.server.admin.api.context import Admin, AdminOrAuditor, Gateway
from gateway.server.admin.credential_admin import FrozenTenant, TenantSwitched

router = APIRouter(prefix="/tenants", tags=["tenants"])


class FrozenTenantList(BaseModel):
    items: list[FrozenTenant]


@router.get("/frozen")
async def list_frozen_tenants(caller: AdminOrAuditor, gateway: Gateway) -> FrozenTenantList:
    """The tenants that are frozen, by whom and since when."""
    return FrozenTenantList(items=await gateway.credentials.frozen())


@router.post("/{name}/freeze")
async def freeze_tenant(
    name: str,
    caller: Admin,
    gateway: Gateway,
    force: Annotated[bool, Query(description="Take a tenant that is yet to be seen.")] = False,
) -> TenantSwitched:
    """Deny its requests, end its open streams, and refuse it new grants."""
    return await gateway.credentials.freeze(name, caller.actor, force=force)


@router.post("/{name}/thaw")
async def thaw_tenant(name: str, caller: Admin, gateway: Gateway) -> TenantSwitched:
    """Undo `freeze`. Each grant goes on in the state that it has."""
    return await gateway.credentials.thaw(name, caller.actor)
