"""What `/v1/grants` takes and gives."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from gateway.audit.write.encoding import timestamp
from gateway.server.admin.api.values import Duration, RequestModel, Time, time_or_none
from gateway.server.settings import parse_proxy_url
from gateway.storage.repositories.grants import GrantRecord, Rank, State

_LONGEST_PATH = 1024


def _absolute(path: str) -> str:
    if not (path.startswith("/") and path.isprintable() and len(path) <= _LONGEST_PATH):
        raise ValueError("expected an absolute path as the sandbox sees it, such as /etc/gateway")
    return path


class GrantChange(RequestModel):
    """A field that is null or left out stays as it is."""

    policy: str | None = None
    """A policy's name. A grant without one allows nothing."""
    tenant: str | None = None
    """Set once."""
    params: dict[str, str] | None = None
    """All of the policy's parameters."""
    labels: dict[str, str] | None = None
    """All of the grant's labels."""
    ttl: Duration | None = None
    """How long it lasts from now. At first an hour."""
    idle: Duration | None = None
    """It suspends itself after this long without traffic. 0 is never."""
    traceparent: str | None = None
    """The W3C trace context of those of its requests that bring none. Empty is none."""


class NewGrant(GrantChange):
    """A grant without a policy is for a warm pool."""

    source: str | None = None
    """The address or range (CIDR) that the sandbox must connect from."""
    identity: str | None = None
    """A URI or DNS name in the sandbox's client certificate."""
    trust_dir: Annotated[str, AfterValidator(_absolute)] | None = None
    """Where the sandbox will have the files of `/v1/ca`. By default the state directory's."""
    proxy_url: Annotated[str, AfterValidator(parse_proxy_url)] | None = None
    """The gateway's address as the sandbox sees it. By default that of --proxy-url."""


class Grant(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    tenant: str | None
    policy: str | None
    params: dict[str, str]
    labels: dict[str, str]
    state: State
    suspended_by: Rank
    """Set if only such an admin can resume or change it."""
    created: Time
    expires: Time
    idle: float | None
    """In seconds."""
    last_used: Time | None
    source: str | None
    identity: str | None
    traceparent: str | None


class CreatedGrant(Grant):
    token: str
    """The proxy password. It cannot be had again."""
    env: dict[str, str]
    """The sandbox's variables: the proxy with the token, trust, and placeholders."""
    ca: str
    """The CA's certificate, in PEM."""


class UpdatedGrant(Grant):
    placeholders: dict[str, str]
    """The variables that its policy has the sandbox get in place of secrets."""


class GrantPage(BaseModel):
    items: list[Grant]
    next: str | None


def fields(grant: GrantRecord) -> dict[str, Any]:
    return {
        "id": grant.id,
        "tenant": grant.tenant,
        "policy": grant.policy,
        "params": grant.params,
        "labels": grant.labels,
        "state": grant.state,
        "suspended_by": grant.suspended_by,
        "created": timestamp(grant.created),
        "expires": timestamp(grant.expires),
        "idle": grant.idle,
        "last_used": time_or_none(grant.last_used),
        "source": None if grant.source is None else str(grant.source),
        "identity": grant.identity,
        "traceparent": grant.traceparent,
    }
