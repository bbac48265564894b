"""Gives a subject its stored grant, and keeps that on the roster's terms."""

from dataclasses import replace

from gateway.audit.write.changes import Changes, Event
from gateway.core.ids import new_id
from gateway.grants import records, rows
from gateway.grants.records import GrantRecord
from gateway.grants.store import described
from gateway.grants.workloads.bindings import GrantSpec
from gateway.grants.workloads.subjects import Subject
from gateway.storage.database import Connection

LIFETIME = 7 * 86400.0
_RENEW_AFTER = 86400.0
_ACTOR = "workloads"


def identity_of(subject: Subject) -> str:
    return f"{records.WORKLOAD}{subject.kind}:{subject.id}"


def is_settled(grant: GrantRecord, terms: GrantSpec, expires: float) -> bool:
    """Whether enrolling would change nothing."""
    if grant.state == "revoked":
        return True
    has = (grant.policy, grant.tenant, grant.params, grant.labels)
    wanted = (terms.policy, terms.tenant, terms.params, terms.labels)
    return has == wanted and not grant.has_ended and grant.expires >= expires - _RENEW_AFTER


async def enrol(
    changes: Changes, identity: str, terms: GrantSpec, expires: float, now: float
) -> None:
    """Any number of workers may do this at once. Raises GrantError or StoreError."""
    fresh = GrantRecord(
        id=new_id(),
        tenant=terms.tenant,
        policy=terms.policy,
        params=terms.params,
        labels=terms.labels,
        state="active",
        created=now,
        expires=expires,
        idle=None,
        last_used=None,
        source=None,
        identity=identity,
    )
    records.check_fields(fresh)

    def work(db: Connection, events: list[Event]) -> None:
        db.lock("grants")
        old, new = rows.newest(db, identity), fresh
        if old is not None and is_settled(old.at(now), terms, expires):
            return
        rows.check_not_frozen(db, fresh)
        if old is not None and not old.has_ended:
            version, later = records.next_version(db), max(old.expires, expires)
            if now < old.expires and old.tenant == terms.tenant:
                new = replace(old, policy=terms.policy, params=terms.params, labels=terms.labels)
                new = replace(new, expires=later, version=version)
                rows.save(db, old, new, now)
                events.append(Event("grant_updated", _ACTOR, new.id, new.tenant, described(new)))
                return
            # A grant never changes its tenant. Its successor is no way out of a suspension.
            rows.save(db, old, replace(old, state="expired", version=version), now)
            actor = _ACTOR if now < old.expires else "clock"
            events.append(Event("grant_expired", actor, old.id, old.tenant))
            new = replace(fresh, state=old.state, expires=later, idle=old.idle)
            new = replace(new, suspended_by=old.suspended_by)
        new = replace(new, version=records.next_version(db))
        # Every grant has a token. Nobody ever sees this one.
        rows.insert(db, new, records.token_hash(records.new_token().encode()), None, "")
        events.append(Event("grant_created", _ACTOR, new.id, new.tenant, described(new)))
        if new.state == "suspended":
            events.append(Event("grant_suspended", _ACTOR, new.id, new.tenant))

    await changes.commit(work)
