"""The ways to get a Vault token. Each shows a proof, which is read afresh every time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gateway.credentials.secret import SecretError, tidy
from gateway.credentials.sources.local import EnvProvider, FileProvider
from gateway.credentials.sources.provider import SecretProvider
from gateway.credentials.sources.vault_api import VaultApi, VaultResponse
from gateway.credentials.vault_settings import (
    SECRET_ID_VARIABLES,
    TOKEN_VARIABLES,
    VaultSettings,
)
from gateway.policy.eval.credential import EnvSource, FileSource

# By default Vault locks a role out at its fifth refusal, and forgets them after 15 quiet minutes.
_MOST_REFUSALS = 3
_REFUSALS_FORGOTTEN = 16 * 60


@dataclass(slots=True, repr=False, eq=False)
class VaultToken:
    value: str
    proof: str
    """What it was obtained with."""
    ttl: float
    """What a renewal gives, until the max TTL cuts it short."""
    expires: float
    renewable: bool
    can_look_itself_up: bool
    dead: bool = False


class Login(Protocol):
    makes_tokens: bool
    """False if the proof is itself the token, which is then not the gateway's to revoke."""
    reader: SecretProvider

    async def token_for(self, proof: str) -> VaultToken: ...


def login_for(
    settings: VaultSettings, api: VaultApi, environ: Mapping[str, str], clock: Callable[[], float]
) -> Login:
    def reader(path: Path | None, variables: tuple[str, ...] = ()) -> SecretProvider:
        if path:
            return FileProvider(FileSource(path), clock, reserved=None)
        return EnvProvider(EnvSource(next(filter(environ.get, variables))), environ)

    mount = (settings.auth_mount or "").strip("/").removeprefix("auth/")
    if settings.role_id:
        secret_id = reader(settings.secret_id_file, SECRET_ID_VARIABLES)
        return _AppRole(api, clock, secret_id, mount or "approle", settings.role_id)
    if settings.kubernetes_role:
        jwt = reader(settings.kubernetes_token_file)
        return _Kubernetes(api, clock, jwt, mount or "kubernetes", settings.kubernetes_role)
    return _Given(api, clock, reader(settings.token_file, TOKEN_VARIABLES))


async def read_proof(login: Login) -> str:
    try:
        proof = tidy(await login.reader.read())
        if not proof.isascii():
            raise SecretError("it is not ASCII; it must hold the secret alone")
    except SecretError as error:
        raise SecretError(f"cannot log in to Vault with {login.reader.place}: {error}") from None
    return proof.decode()


@dataclass(repr=False)
class _Given:
    api: VaultApi
    clock: Callable[[], float]
    reader: SecretProvider
    makes_tokens = False

    async def token_for(self, proof: str) -> VaultToken:
        began = self.clock()
        reply = await self.api.ask("auth/token/lookup-self", proof)
        if reply.says("invalid token"):
            raise SecretError(
                f"the Vault token in {self.reader.place} is expired, revoked or wrong; replace it"
            )
        # Without the default policy a token may not look itself up, and can still read secrets.
        if not reply.ok and reply.status != 403:
            raise SecretError(
                f"Vault answered {reply.status} when asked about its token; "
                "check --vault-addr and --vault-namespace"
            )
        left = reply.seconds("data", "ttl")
        renewable = reply.at("data", "renewable") is True
        # In its last second a token shows a TTL of 0, as one that never ends does.
        expires = began + left if reply.at("data", "expire_time") else math.inf
        ttl = reply.seconds("data", "creation_ttl") or left
        return VaultToken(proof, proof, ttl, expires, renewable, can_look_itself_up=reply.ok)


@dataclass(repr=False)
class _Kubernetes:
    api: VaultApi
    clock: Callable[[], float]
    reader: SecretProvider
    mount: str
    role: str
    makes_tokens = True

    async def token_for(self, proof: str) -> VaultToken:
        began, path = self.clock(), f"auth/{self.mount}/login"
        reply = await self.api.ask(path, None, {"role": self.role, "jwt": proof})
        if not reply.ok:
            raise SecretError(
                f"Vault refused the Kubernetes login at {path} ({reply.status}); check that the "
                f"role {self.role} exists and is bound to the service account and audience of "
                f"{self.reader.place}, and that Vault can review tokens"
            )
        return _granted(reply, proof, began)


class _AppRole:
    makes_tokens = True

    def __init__(
        self,
        api: VaultApi,
        clock: Callable[[], float],
        reader: SecretProvider,
        mount: str,
        role_id: str,
    ) -> None:
        self.reader = reader
        self._api = api
        self._clock = clock
        self._path = f"auth/{mount}/login"
        self._role_id = role_id
        self._refused: set[str] = set()
        self._forgotten_at = 0.0

    async def token_for(self, proof: str) -> VaultToken:
        began = self._clock()
        if began >= self._forgotten_at:
            self._refused.clear()
        if proof in self._refused or len(self._refused) >= _MOST_REFUSALS:
            raise self._refusal()
        body = {"role_id": self._role_id, "secret_id": proof}
        reply = await self._api.ask(self._path, None, body)
        if reply.status == 400:
            self._refused.add(proof)
            self._forgotten_at = self._clock() + _REFUSALS_FORGOTTEN
            raise self._refusal()
        if not reply.ok:
            raise SecretError(
                f"Vault refused the AppRole login at {self._path} ({reply.status}); check "
                "--vault-auth-mount, and whether sys/locked-users lists the role"
            )
        self._refused.clear()
        return _granted(reply, proof, began)

    def _refusal(self) -> SecretError:
        held = "any" if len(self._refused) >= _MOST_REFUSALS else "this"
        return SecretError(
            "Vault refused the AppRole login, and does not say which half is wrong; check "
            f"--vault-role-id, and that {self.reader.place} holds a secret id of that role which "
            "is neither expired nor used up. "
            f"So that Vault does not lock the role out, {_REFUSALS_FORGOTTEN // 60} minutes pass "
            f"before {held} secret id is tried again"
        )


def _granted(reply: VaultResponse, proof: str, began: float) -> VaultToken:
    value = reply.at("auth", "client_token")
    if not (isinstance(value, str) and value and value.isascii() and value.isprintable()):
        raise SecretError("Vault's login gave no token; use a role that needs no second factor")
    ttl = reply.seconds("auth", "lease_duration")
    policies = reply.at("auth", "policies")
    return VaultToken(
        value,
        proof,
        ttl,
        expires=began + (ttl or math.inf),
        renewable=reply.at("auth", "renewable") is True,
        can_look_itself_up=isinstance(policies, list) and "default" in policies,
    )
