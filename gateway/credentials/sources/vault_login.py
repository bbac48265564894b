"""The ways to get a Vault token. Each sends a secret, which is read afresh every time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
    login_secret: str
    """What it was obtained with."""
    ttl: float
    """What a renewal gives, until the max TTL cuts it short."""
    expires: float
    renewable: bool
    can_look_itself_up: bool
    dead: bool = False


@dataclass(repr=False)
class Login(ABC):
    api: VaultApi
    clock: Callable[[], float]
    provider: SecretProvider
    makes_tokens = True
    """False if the secret is itself the token, which is then not the gateway's to revoke."""

    async def read_secret(self) -> str:
        try:
            secret = tidy(await self.provider.read())
            if not secret.isascii():
                raise SecretError("it is not ASCII; it must hold the secret alone")
        except SecretError as error:
            raise SecretError(
                f"cannot log in to Vault with {self.provider.place}: {error}"
            ) from None
        return secret.decode()

    @abstractmethod
    async def token_for(self, login_secret: str) -> VaultToken: ...


def login_for(
    settings: VaultSettings, api: VaultApi, environ: Mapping[str, str], clock: Callable[[], float]
) -> Login:
    def provider(path: Path | None, variables: tuple[str, ...] = ()) -> SecretProvider:
        if path:
            return FileProvider(FileSource(path), clock, reserved=None)
        return EnvProvider(EnvSource(next(filter(environ.get, variables))), environ)

    mount = (settings.auth_mount or "").strip("/").removeprefix("auth/")
    if settings.role_id:
        secret_id = provider(settings.secret_id_file, SECRET_ID_VARIABLES)
        return _AppRole(api, clock, secret_id, mount or "approle", settings.role_id)
    if settings.kubernetes_role:
        jwt = provider(settings.kubernetes_token_file)
        return _Kubernetes(api, clock, jwt, mount or "kubernetes", settings.kubernetes_role)
    return _TokenLogin(api, clock, provider(settings.token_file, TOKEN_VARIABLES))


class _TokenLogin(Login):
    makes_tokens = False

    async def token_for(self, login_secret: str) -> VaultToken:
        began = self.clock()
        reply = await self.api.ask("auth/token/lookup-self", login_secret)
        if reply.says("invalid token"):
            raise SecretError(
                f"the Vault token in {self.provider.place} is expired, revoked or wrong; replace it"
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
        return VaultToken(
            login_secret, login_secret, ttl, expires, renewable, can_look_itself_up=reply.ok
        )


@dataclass(repr=False)
class _Kubernetes(Login):
    mount: str
    role: str

    async def token_for(self, login_secret: str) -> VaultToken:
        began, path = self.clock(), f"auth/{self.mount}/login"
        reply = await self.api.ask(path, None, {"role": self.role, "jwt": login_secret})
        if not reply.ok:
            raise SecretError(
                f"Vault refused the Kubernetes login at {path} ({reply.status}); check that the "
                f"role {self.role} exists and is bound to the service account and audience of "
                f"{self.provider.place}, and that Vault can review tokens"
            )
        return _granted(reply, login_secret, began)


@dataclass(repr=False)
class _AppRole(Login):
    mount: str
    role_id: str
    _refused: set[str] = field(default_factory=set)
    _forgotten_at: float = 0.0

    async def token_for(self, login_secret: str) -> VaultToken:
        began, path = self.clock(), f"auth/{self.mount}/login"
        if began >= self._forgotten_at:
            self._refused.clear()
        if login_secret in self._refused or len(self._refused) >= _MOST_REFUSALS:
            raise self._refusal()
        body = {"role_id": self.role_id, "secret_id": login_secret}
        reply = await self.api.ask(path, None, body)
        if reply.status == 400:
            self._refused.add(login_secret)
            self._forgotten_at = self.clock() + _REFUSALS_FORGOTTEN
            raise self._refusal()
        if not reply.ok:
            raise SecretError(
                f"Vault refused the AppRole login at {path} ({reply.status}); check "
                "--vault-auth-mount, and whether sys/locked-users lists the role"
            )
        self._refused.clear()
        return _granted(reply, login_secret, began)

    def _refusal(self) -> SecretError:
        held = "any" if len(self._refused) >= _MOST_REFUSALS else "this"
        return SecretError(
            "Vault refused the AppRole login, and does not say which half is wrong; check "
            f"--vault-role-id, and that {self.provider.place} holds a secret id of that role which "
            "is neither expired nor used up. "
            f"So that Vault does not lock the role out, {_REFUSALS_FORGOTTEN // 60} minutes pass "
            f"before {held} secret id is tried again"
        )


def _granted(reply: VaultResponse, login_secret: str, began: float) -> VaultToken:
    value = reply.at("auth", "client_token")
    if not (isinstance(value, str) and value and value.isascii() and value.isprintable()):
        raise SecretError("Vault's login gave no token; use a role that needs no second factor")
    ttl = reply.seconds("auth", "lease_duration")
    policies = reply.at("auth", "policies")
    return VaultToken(
        value,
        login_secret,
        ttl,
        expires=began + (ttl or math.inf),
        renewable=reply.at("auth", "renewable") is True,
        can_look_itself_up=isinstance(policies, list) and "default" in policies,
    )
