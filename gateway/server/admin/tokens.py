"""The admin tokens: the one in the state directory, and those in the database.

The first may do everything, and needs no database, so it works on the day that the database does
not. The others are looked up for each call, so none outlives its row.
"""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gateway.audit.write.changes import Changes, Event
from gateway.audit.write.encoding import timestamp
from gateway.core.ids import new_id
from gateway.policy.load.errors import quoted
from gateway.policy.load.params import TENANT
from gateway.server.admin.access import STATE_TOKEN_NAME, AdminPrincipal, Role
from gateway.server.admin.problems import ApiProblem
from gateway.storage.database import Connection, Database
from gateway.storage.repositories import admin_tokens
from gateway.storage.repositories.admin_tokens import AdminTokenRow

type TokenState = Literal["active", "revoked", "expired"]

_PREFIX = "sgw_admin_"
_TOKEN = re.compile(_PREFIX.encode() + rb"[A-Za-z0-9_-]{43}")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,127}")
_ID = re.compile(r"[0-9a-f]{32}")
_LONGEST_TTL = 3660 * 86400
_KEPT_FOR = 30 * 86400


@dataclass(frozen=True, slots=True)
class TokenRecord:
    id: str
    name: str
    role: Role
    tenant: str | None
    created: float
    created_by: str
    expires: float | None
    state: TokenState


class AdminTokens:
    """Each method may raise StoreError, and those that change something ApiProblem."""

    def __init__(
        self,
        state_token: str,
        database: Database,
        changes: Changes,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._state_hash = _hash(state_token.encode())
        self._database = database
        self._changes = changes
        self._clock = clock

    async def identify(self, token: bytes) -> AdminPrincipal | None:
        # Hashes have one length, so the time taken does not tell the token's either.
        if hmac.compare_digest(_hash(token), self._state_hash):
            return AdminPrincipal(STATE_TOKEN_NAME, Role.ADMIN)
        if not _TOKEN.fullmatch(token):
            return None
        row = await self._database.read(lambda db: admin_tokens.by_hash(db, _hash(token)))
        if row and (found := self._from_row(row)).state == "active":
            return AdminPrincipal(found.name, found.role, found.tenant)
        return None

    async def create(
        self, name: str, role: Role, tenant: str | None, ttl: float | None, actor: str
    ) -> tuple[TokenRecord, str]:
        """The record and the token, which cannot be had again."""
        _check(name, tenant, ttl)
        token, now = _PREFIX + secrets.token_urlsafe(32), self._clock()
        expires = None if ttl is None else now + ttl
        row = AdminTokenRow(new_id(), name, role.value, tenant, now, actor, expires)
        made = self._from_row(row)

        def work(db: Connection, events: list[Event]) -> None:
            admin_tokens.lock(db)
            admin_tokens.delete_ended(db, now - _KEPT_FOR)
            if admin_tokens.active_named(db, name, self._clock()):
                detail = f"a token already has the name {quoted(name)}: revoke it, or give another."
                raise ApiProblem(409, "conflict", detail)
            admin_tokens.insert(db, row, _hash(token.encode()))
            events.append(_event("token_created", actor, made))

        await self._changes.commit(work)
        return made, token

    async def revoke(self, which: str, actor: str) -> TokenRecord:
        """`which` is an id or a name. A token that has already ended stays as it is."""

        def work(db: Connection, events: list[Event]) -> TokenRecord:
            admin_tokens.lock(db)
            active = admin_tokens.active_named(db, which, self._clock())
            if not (found := active or admin_tokens.by_id_or_name(db, which)):
                raise _unknown(which)
            if (token := self._from_row(found[-1])).state != "active":
                return token
            admin_tokens.revoke(db, token.id, self._clock())
            events.append(_event("token_revoked", actor, token))
            return replace(token, state="revoked")

        if which == STATE_TOKEN_NAME:
            detail = "this token is the file admin.token: replace the file, and restart."
            raise ApiProblem(409, "conflict", detail)
        if not _NAME.fullmatch(which):
            raise _unknown(which)
        return await self._changes.commit(work)

    async def page(self, after: str | None, limit: int) -> tuple[Sequence[TokenRecord], str | None]:
        """Oldest first, and what to give as `after` for the next page."""
        if after and not _ID.fullmatch(after):
            raise ApiProblem(422, "invalid_value", "after must be `next` of the page before.")
        rows = await self._database.read(lambda db: admin_tokens.page(db, after or "", limit + 1))
        items = [self._from_row(row) for row in rows[:limit]]
        return items, items[-1].id if len(rows) > limit else None

    def _from_row(self, row: AdminTokenRow) -> TokenRecord:
        id, name, role, tenant, created, created_by, expires, revoked = row
        state: TokenState = "active"
        if revoked is not None:
            state = "revoked"
        elif expires is not None and expires <= self._clock():
            state = "expired"
        return TokenRecord(id, name, Role(role), tenant, created, created_by, expires, state)


def _hash(token: bytes) -> str:
    """With 256 random bits, a slow hash would add nothing."""
    return hashlib.sha256(token).hexdigest()


def _check(name: str, tenant: str | None, ttl: float | None) -> None:
    if not _NAME.fullmatch(name):
        detail = f"{quoted(name)} cannot name a token: give up to 128 letters, digits, . _ @ and -."
    elif name.lower() == STATE_TOKEN_NAME:
        detail = f"the state directory's token has the name {STATE_TOKEN_NAME}: give another."
    elif _ID.fullmatch(name):
        detail = "the name looks like a token's id: give another."
    elif tenant is not None and (mismatch := TENANT.mismatch(tenant)):
        detail = f"{quoted(tenant)} cannot be a tenant: {mismatch}."
    elif ttl is not None and not 0 < ttl <= _LONGEST_TTL:
        detail = "ttl must be more than 0 seconds and at most 3660 days, or left out for no end."
    else:
        return
    raise ApiProblem(422, "invalid_value", detail)


def _unknown(which: str) -> ApiProblem:
    # Not quoted: it may be a token itself, given by mistake.
    hint = "not the token itself" if which.startswith(_PREFIX) else "as `gateway token list` shows"
    return ApiProblem(404, "unknown_token", f"there is no such token. Give its id or name, {hint}.")


def _event(name: str, actor: str, token: TokenRecord) -> Event:
    fields = {
        "token_id": token.id,
        "name": token.name,
        "role": token.role.value,
        "expires": None if token.expires is None else timestamp(token.expires),
    }
    return Event(name, actor, None, token.tenant, fields)
