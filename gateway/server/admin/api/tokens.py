"""`/v1/tokens`."""

from dataclasses import asdict

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field

from gateway.server.admin.access import Role
from gateway.server.admin.api.context import (
    Admin,
    AdminOrAuditor,
    After,
    Duration,
    Gateway,
    Limit,
    RequestModel,
    Time,
    no_other_query,
)
from gateway.server.admin.tokens import TokenState

router = APIRouter(prefix="/tokens", tags=["tokens"])


class NewToken(RequestModel):
    name: str
    """The audit log has it as the actor `token:NAME`."""
    role: Role
    tenant: str | None = None
    """The one tenant that it is confined to."""
    ttl: Duration | None = None
    """How long it lasts. By default until it is revoked."""


class Token(BaseModel):
    id: str
    name: str
    role: Role
    tenant: str | None
    state: TokenState
    created: Time
    created_by: str
    expires: Time | None


class CreatedToken(Token):
    token: str = Field(description="It cannot be had again.")


class TokenPage(BaseModel):
    items: list[Token]
    next: str | None


@router.post("", status_code=201)
async def create_token(caller: Admin, gateway: Gateway, body: NewToken) -> CreatedToken:
    """Make a token for this API."""
    made, token = await gateway.tokens.create(**body.model_dump(), actor=caller.actor)
    return CreatedToken(**asdict(made), token=token)


@router.get("", dependencies=[Depends(no_other_query("after", "limit"))])
async def list_tokens(
    caller: AdminOrAuditor, gateway: Gateway, after: After = None, limit: Limit = 100
) -> TokenPage:
    """Oldest first, without the state directory's."""
    items, next = await gateway.tokens.page(after, limit)
    return TokenPage(items=[Token(**asdict(item)) for item in items], next=next)


@router.post("/{id}/revoke")
async def revoke_token(id: str, caller: Admin, gateway: Gateway) -> Token:
    """End a token, by its id or name. The grants and tokens that it made live on."""
    return Token(**asdict(await gateway.tokens.revoke(id, caller.actor)))
