"""How each credential is doing. Nothing here holds a secret."""

from dataclasses import dataclass

from gateway.credentials.cached_secret import CachedSecret
from gateway.credentials.fetches import kind_of
from gateway.policy.eval.credential import Credential

WORST_FIRST = ("unavailable", "failing", "ok", "unused")


@dataclass(frozen=True, slots=True)
class Health:
    name: str
    source: str
    health: str = "unused"
    age: float | None = None
    expires_in: float | None = None
    problem: str | None = None
    fingerprint: str | None = None


def health_of(credential: Credential, entry: CachedSecret | None, now: float) -> Health:
    name, source = credential.name, kind_of(type(credential.source))
    if entry is None:
        return Health(name, source)
    problem = entry.inner_problem or entry.problem
    if (secret := entry.usable()) is None:
        return Health(name, source, "unavailable" if problem else "unused", problem=problem)
    left = None if secret.expires is None else secret.expires - now
    health = "failing" if problem else "ok"
    return Health(name, source, health, now - entry.obtained, left, problem, secret.fingerprint)
