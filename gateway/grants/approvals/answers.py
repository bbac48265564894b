"""The approver's side of approvals: list them, read one, and answer it."""

import json
import re
from collections import Counter
from collections.abc import Callable, MutableSequence
from typing import Any, Literal

from gateway.audit.write.changes import Changes, Event
from gateway.storage.database import Connection, Database
from gateway.storage.encryption import Encryptor
from gateway.storage.repositories import approvals
from gateway.storage.repositories.approvals import ApprovalState, StoredApproval

RETRY_WINDOW = 900.0
"""For how long a request that nobody waits for can be answered, and a yes waits for its retry."""
DENIAL_WINDOW = 300.0
KEPT = 86400.0
LONGEST_COMMENT = 1024
STEPS = ("requested", "approved", "denied", "used", "returned", "expired")

_ID = re.compile(r"[0-9a-f]{32}")


class ApprovalError(Exception):
    """404: there is no such approval. 409: not in its present state. 422: a value is wrong."""

    def __init__(self, status: Literal[404, 409, 422], message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


class ApprovalAdmin:
    """`confined_to` is a tenant: the others' approvals then do not exist. All raise StoreError."""

    def __init__(
        self,
        database: Database,
        encryptor: Encryptor,
        changes: Changes,
        clock: Callable[[], float],
    ) -> None:
        self._database = database
        self._encryptor = encryptor
        self._changes = changes
        self._clock = clock
        self.steps: Counter[str] = Counter()
        """How many of each of STEPS this process has taken."""

    async def list(
        self,
        *,
        state: ApprovalState | None = None,
        tenant: str | None = None,
        grant: str | None = None,
        after: str | None = None,
        limit: int = 100,
        confined_to: str | None = None,
    ) -> tuple[list[StoredApproval], str | None]:
        """Oldest first, and the `after` of the next page if there is one."""

        def work(db: Connection) -> list[StoredApproval]:
            tenants = (("tenant", tenant), ("tenant", confined_to))
            equal: Any = (*tenants, ("grant_id", grant))
            return approvals.page(db, state, equal, after or "", limit + 1, self._clock())

        if not f"{tenant}{grant}{after}".isprintable():
            raise ApprovalError(422, "tenant, grant and after must be printable text")
        found = await self._database.read(work)
        return found[:limit], found[limit - 1].id if len(found) > limit else None

    async def get(
        self, id: str, confined_to: str | None = None
    ) -> tuple[StoredApproval, dict[str, Any]]:
        """With the request's contents."""
        approval, encrypted = await self._database.read(
            lambda db: (self._find(db, id, confined_to), approvals.contents(db, id))
        )
        return approval, json.loads(self._encryptor.decrypt(encrypted, associated_data(approval)))

    async def approve(
        self, id: str, actor: str, confined_to: str | None = None, comment: str | None = None
    ) -> StoredApproval:
        return await self._answer(id, "approved", actor, confined_to, comment)

    async def deny(
        self, id: str, actor: str, confined_to: str | None = None, comment: str | None = None
    ) -> StoredApproval:
        """This also takes back a yes that has not been used."""
        return await self._answer(id, "denied", actor, confined_to, comment)

    async def _answer(
        self,
        id: str,
        state: ApprovalState,
        actor: str,
        confined_to: str | None,
        comment: str | None,
    ) -> StoredApproval:
        def work(db: Connection, events: MutableSequence[Event]) -> StoredApproval:
            approvals.lock(db, self._find(db, id, confined_to).grant)
            found, now = self._find(db, id, confined_to), self._clock()
            if found.state != "pending" and (found.state, state) != ("approved", "denied"):
                raise ApprovalError(409, _too_late(found))
            expires = now + (RETRY_WINDOW if state == "approved" else DENIAL_WINDOW)
            answer = {"answered": now, "answered_by": actor, "comment": comment or None}
            events.append(step(state, found, actor, comment=comment or None))
            return approvals.change(db, found, state=state, expires=expires, **answer)

        if comment and (
            len(comment) > LONGEST_COMMENT or not "".join(comment.split()).isprintable()
        ):
            raise ApprovalError(422, f"a comment is at most {LONGEST_COMMENT} characters of text")
        answered = await self._changes.commit(work)
        self.steps[state] += 1
        return answered

    def _find(self, db: Connection, id: str, confined_to: str | None) -> StoredApproval:
        found = approvals.find(db, id) if _ID.fullmatch(id) else None
        if found is None or confined_to not in (None, found.tenant):
            raise ApprovalError(404, "there is no such approval; `gateway approval list` has them")
        return found.at(self._clock())


def step(what: str, approval: StoredApproval, actor: str, **more: object) -> Event:
    """The event for one of STEPS."""
    fields = {"approval": approval.id, **more}
    return Event(f"approval_{what}", actor, approval.grant, approval.tenant, fields)


def associated_data(approval: StoredApproval) -> bytes:
    """Binds its encrypted contents to it."""
    return f"approval {approval.id} {approval.hash}".encode()


def _too_late(approval: StoredApproval) -> str:
    if approval.state == "expired":
        return "this approval has expired; if the sandbox asks again, there will be a new one"
    used = ", and its request has been let through" if approval.state == "used" else ""
    answer = "denied" if approval.state == "denied" else "approved"
    return f"{approval.answered_by} has already {answer} this{used}"
