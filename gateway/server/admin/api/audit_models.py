"""What `/v1/audit` answers, for the OpenAPI document."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from gateway.server.admin.api.values import Time


class AuditRow(BaseModel):
    """One request. The sandbox wrote much of its text."""

    id: str
    time: Time
    tenant: str | None
    grant: str | None
    labels: dict[str, str]
    params: dict[str, str]
    client_address: str | None
    policy: str | None
    policy_digest: str | None
    decision: Literal["allow", "deny", "report"]
    reason: str
    rule: str | None
    enforced: bool
    method: str | None
    scheme: str | None
    host: str | None
    port: int | None
    path: str | None
    query_keys: list[str]
    address: str | None
    credential: str | None
    credential_fingerprint: str | None
    status: int | None
    bytes_up: int | None
    bytes_down: int | None
    duration_ms: float | None
    redactions: int | None
    approval: str | None
    details: dict[str, Any]
    trace_id: str | None


class AuditRows(BaseModel):
    items: list[AuditRow]
    next: str | None
    notes: list[str] = Field(description="On the first page: why a match may be missing.")


class AuditTail(BaseModel):
    items: list[AuditRow]
    cursor: str = Field(description="The next call's `after`.")


class AuditGroup(BaseModel):
    value: Any
    count: int


class AuditGroups(BaseModel):
    items: list[AuditGroup]
    more: bool = Field(description="Whether `limit` left out rarer values.")
    notes: list[str] = Field(description="Why a match may be missing.")


class AuditBucket(BaseModel):
    time: Time = Field(description="Its start.")
    allow: int
    deny: int
    report: int


class AuditTimeline(BaseModel):
    step_seconds: int
    items: list[AuditBucket]


class AuditEvent(BaseModel):
    """Its own fields stand beside these."""

    model_config = ConfigDict(extra="allow")

    time: Time
    event: str
    actor: str | None
    grant: str | None


class AuditEvents(BaseModel):
    items: list[AuditEvent]
    next: str | None
