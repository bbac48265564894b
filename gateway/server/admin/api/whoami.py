"""`/v1/whoami`."""

from importlib.metadata import version

from fastapi import APIRouter
from pydantic import BaseModel, Field

from gateway.server.admin.access import Role
from gateway.server.admin.api.context import Caller, Gateway

router = APIRouter(tags=["policies", "tokens"])

_VERSION = version("sandbox-gateway")


class Identity(BaseModel):
    name: str
    role: Role
    tenant: str | None = Field(description="The one tenant that the token is confined to.")
    many: bool = Field(description="Whether this gateway serves grants.")
    version: str


@router.get("/whoami")
async def whoami(caller: Caller, gateway: Gateway) -> Identity:
    """Who the token stands for."""
    return Identity(
        name=caller.name,
        role=caller.role,
        tenant=caller.tenant,
        many=gateway.policy_directory is not None,
        version=_VERSION,
    )
