"""A grant as it is stored, its token, and the values that each field may have."""

import hashlib
import ipaddress
import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from gateway.core.http.traceparent import EXAMPLE, tidied
from gateway.core.values import Network
from gateway.policy.load.errors import quoted
from gateway.policy.load.params import TENANT
from gateway.storage.database import Connection

type State = Literal["active", "suspended", "revoked", "expired"]
type Rank = Literal["admin", "tenant_admin"] | None
"""An admin for all tenants, an admin who is confined to one, or anyone else."""

RANKS: tuple[Rank, ...] = (None, "tenant_admin", "admin")
STATES: tuple[State, ...] = ("active", "suspended", "revoked", "expired")
LIVE = "state IN ('active', 'suspended')"
COLUMNS = (
    "id, tenant, policy, params, labels, state, created, expires, idle, last_used, source, "
    "identity, version, traceparent, suspended_by"
)
DEFAULT_TTL = 3600.0
TOKEN_PREFIX = "sgw_grant_"
WORKLOAD = "workload:"
"""How the identity of a workload's grant starts. No certificate proves it."""
BARRED_FOR = 366 * 86400
"""How long a workload's suspension or revocation is remembered, and keeps it from a new grant."""

_TOKEN = re.compile(TOKEN_PREFIX.encode() + rb"[A-Za-z0-9_-]{43}")
_LONGEST_TIME = 366 * 86400
_MOST_LABELS = 64
_LONGEST_TEXT = 256
_LABEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,127}")
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[!-~]{1,2000}")
_DNS_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,30}")


class Record(Protocol):
    def __call__(self, event: str, *, actor: str, **fields: object) -> None: ...


class GrantError(Exception):
    """403: not for this caller. 404: no such grant. 409: not in its state. 422: a wrong value."""

    def __init__(self, status: Literal[403, 404, 409, 422], message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


class TenantFrozen(GrantError):
    def __init__(self, tenant: str) -> None:
        super().__init__(
            403, f"the tenant {tenant} is frozen, until `gateway tenant thaw {tenant}`"
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class GrantRecord:
    """Times are seconds since the epoch."""

    id: str
    tenant: str | None
    policy: str | None
    params: Mapping[str, str]
    labels: Mapping[str, str]
    state: State
    created: float
    expires: float
    idle: float | None
    last_used: float | None
    source: Network | None
    identity: str | None
    version: int = 0
    """The number of its last change, among the changes of all grants."""
    traceparent: str | None = None
    suspended_by: Rank = None
    """The least that it takes to lift its suspension."""

    def is_beyond(self, rank: Rank) -> bool:
        return RANKS.index(self.suspended_by) > RANKS.index(rank)

    @property
    def has_ended(self) -> bool:
        return self.state in ("revoked", "expired")

    @property
    def is_of_workload(self) -> bool:
        return self.identity is not None and self.identity.startswith(WORKLOAD)

    def at(self, now: float) -> "GrantRecord":
        """The clock ends a grant, whether or not that has been stored yet."""
        return self if self.has_ended or now < self.expires else replace(self, state="expired")


def from_row(row: Sequence[Any]) -> GrantRecord:
    """`row` starts with COLUMNS."""
    return GrantRecord(
        id=row[0],
        tenant=row[1],
        policy=row[2],
        params=json.loads(row[3]),
        labels=json.loads(row[4]),
        state=row[5],
        created=row[6],
        expires=row[7],
        idle=row[8],
        last_used=row[9],
        source=ipaddress.ip_network(row[10]) if row[10] else None,
        identity=row[11],
        version=row[12],
        traceparent=row[13],
        suspended_by=row[14],
    )


def next_version(db: Connection) -> int:
    """The first step of every change.

    The lock is held until the commit, so versions become visible in order, and a reader that has
    seen one has missed none before it. A sequence would not give that.
    """
    db.lock("grants")
    return int(db.execute("UPDATE grant_version SET n = n + 1 RETURNING n").fetchone()[0])


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_urlsafe(32)


def token_hash(token: bytes) -> str | None:
    """None for what cannot be a token. With 256 random bits, a slow hash would add nothing."""
    return hashlib.sha256(token).hexdigest() if _TOKEN.fullmatch(token) else None


def canonical_identity(name: str) -> str:
    """A DNS name has no letter case. A URI has."""
    return name if ":" in name else name.lower().removesuffix(".")


def checked_identity(name: str) -> str:
    name = canonical_identity(name)
    if name.startswith(WORKLOAD):
        raise GrantError(422, f"only --workloads gives identities that start with {WORKLOAD}")
    if not (_URI.fullmatch(name) or _DNS_NAME.fullmatch(name)):
        raise GrantError(
            422,
            f"the identity {quoted(name)} is no URI or DNS name: give one that the client "
            "certificate has, such as spiffe://example.com/sandbox/7",
        )
    return name


def checked_source(source: str | Network) -> Network:
    try:
        network = ipaddress.ip_network(source)
    except ValueError:
        raise GrantError(
            422,
            f"the source {quoted(source)} is no address range: give an address, or a range "
            "with no host bits set, such as 10.1.0.0/16",
        ) from None
    if network.version == 6 and (mapped := network.network_address.ipv4_mapped):
        return ipaddress.ip_network((mapped, network.prefixlen - 96))
    return network


def checked_traceparent(text: str) -> str | None:
    """An empty one stands for none."""
    traceparent = tidied(text)
    if traceparent is None and text.strip():
        raise GrantError(
            422,
            f"{quoted(text)} is no W3C traceparent: give a version, a trace id, a span id and "
            f"flags, such as {EXAMPLE}",
        )
    return traceparent


def check_time(name: str, seconds: float) -> None:
    if not 0 < seconds <= _LONGEST_TIME:
        raise GrantError(422, f"{name} must be more than 0 seconds and at most 366 days")


def check_text(what: str, text: str) -> None:
    if len(text) > _LONGEST_TEXT or not text.isprintable():
        raise GrantError(422, f"{what} must be at most {_LONGEST_TEXT} printable characters")


def check_fields(grant: GrantRecord) -> None:
    if grant.tenant is not None:
        check_text("the tenant", grant.tenant)
        if fault := TENANT.fault(grant.tenant):
            raise GrantError(422, f"{quoted(grant.tenant)} cannot be a tenant: {fault}")
    if grant.policy is None and grant.params:
        raise GrantError(422, "parameters need a policy: give both, or neither")
    if grant.policy is not None and grant.tenant is None:
        raise GrantError(422, "a grant with a policy needs a tenant: give both")
    check_labels(grant.labels)


def check_labels(labels: Mapping[str, str]) -> None:
    if len(labels) > _MOST_LABELS:
        raise GrantError(422, f"a grant has at most {_MOST_LABELS} labels")
    for name, value in labels.items():
        if not _LABEL.fullmatch(name):
            raise GrantError(
                422,
                f"{quoted(name)} cannot name a label: give up to 128 letters, digits, "
                ". _ / and -, starting with a letter or digit",
            )
        check_text(f"the label {name}", value)
