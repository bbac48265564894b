"""`/v1/policies`, `/v1/ca` and `/v1/whoami`: what a harness looks up before it makes a grant."""

from base64 import b64encode
from importlib.metadata import version

from fastapi import APIRouter
from pydantic import BaseModel, Field

from gateway.policy.load.template import Template
from gateway.server.admin.access import Role
from gateway.server.admin.api.context import Caller, Gateway, multi_grant
from gateway.server.modes import MultiGrantMode

router = APIRouter(tags=["policies"])
_VERSION = version("sandbox-gateway")


class Parameter(BaseModel):
    name: str
    required: bool
    description: str | None


class Policy(BaseModel):
    name: str
    digest: str
    params: list[Parameter]


class PolicyList(BaseModel):
    items: list[Policy]


class Trust(BaseModel):
    ca: str = Field(description="The CA's certificate, in PEM.")
    bundle: str = Field(description="bundle.pem for a `trust_dir`: the usual roots and the CA.")
    java_store: str = Field(description="truststore.p12 for a `trust_dir`, in base64.")


@router.get("/policies")
async def list_policies(caller: Caller, gateway: Gateway) -> PolicyList:
    """The policies in force. A confined token gets those whose `tenants` admit its tenant."""
    policy_directory = multi_grant(gateway).policy_directory
    templates = map(policy_directory.template, policy_directory.names())
    usable = (each for each in templates if caller.tenant is None or each.admits(caller.tenant))
    return PolicyList(items=[_policy(each) for each in usable])


@router.get("/ca")
async def get_ca(caller: Caller, gateway: Gateway) -> Trust:
    """What a sandbox has to trust: the CA alone, and together with the usual roots."""
    bundle, java_store = await gateway.environment.trust_files()
    ca = gateway.environment.ca
    return Trust(ca=ca, bundle=bundle.decode(), java_store=b64encode(java_store).decode())


def _policy(template: Template) -> Policy:
    params = [
        Parameter(name=param.name, required=param.default is None, description=param.description)
        for param in template.params.values()
    ]
    return Policy(name=template.name, digest=template.digest, params=params)


class Identity(BaseModel):
    name: str
    role: Role
    tenant: str | None = Field(description="The one tenant that the token is confined to.")
    many: bool = Field(description="Whether this gateway serves grants.")
    version: str


@router.get("/whoami", tags=["tokens"])
async def whoami(caller: Caller, gateway: Gateway) -> Identity:
    """Who the token stands for."""
    return Identity(
        name=caller.name,
        role=caller.role,
        tenant=caller.tenant,
        many=isinstance(gateway.mode, MultiGrantMode),
        version=_VERSION,
    )
