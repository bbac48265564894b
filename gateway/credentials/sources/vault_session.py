"""The one token that all Vault sources of a process share, kept alive or replaced."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Mapping
from functools import cached_property

from gateway.core.http_client import HttpClient
from gateway.credentials.secret import SecretError
from gateway.credentials.sources.vault_api import VaultApi, VaultResponse
from gateway.credentials.sources.vault_login import Login, VaultToken, login_for
from gateway.credentials.vault_settings import VaultSettings

_SHORTEST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
_CLOSING_SECONDS = 2.0


class VaultSession:
    """Does nothing until it is first asked."""

    def __init__(
        self,
        settings: VaultSettings,
        environ: Mapping[str, str],
        http: HttpClient,
        clock: Callable[[], float],
    ) -> None:
        self.problem = settings.problem(environ)
        """Why it can never work, if the settings show that."""
        self._settings = settings
        self._environ = environ
        self._clock = clock
        self._api = VaultApi(settings, http)
        self._lock = asyncio.Lock()
        self._token: VaultToken | None = None
        self._due = math.inf
        self._renewer: asyncio.Task[None] | None = None
        self._tried = ""
        self._failure = ""
        self._pause = 0.0
        self._next_login = -math.inf

    async def ask(
        self, path: str, body: Mapping[str, object] | None = None
    ) -> tuple[VaultResponse, VaultToken]:
        """The reply, and the token that got it. A 403 that is returned is a missing permission."""
        for _ in range(2):
            token = await self.token()
            reply = await self._api.ask(path, token.value, body)
            if reply.status != 403 or not await self._has_died(token, reply):
                return reply, token
        raise SecretError(
            "Vault rejects a token that it has just accepted; "
            "check the role's token_num_uses and token_bound_cidrs"
        )

    async def token(self) -> VaultToken:
        if self.problem:
            raise SecretError(self.problem)
        async with self._lock:
            token = self._token
            if token is None or not self._lives(token) or await self._was_replaced(token):
                return await self._log_in()
            if self._clock() >= self._due:
                with contextlib.suppress(SecretError):  # It serves until it expires.
                    return await self._renew(token)
                if token.dead:
                    return await self._log_in()
            return token

    async def close(self) -> None:
        """Revokes a token that the gateway's own login made, and with it any lease left."""
        self.problem = "the gateway is stopping"
        if self._renewer is not None:
            self._renewer.cancel()
        token, self._token = self._token, None
        if token is not None and self._login.makes_tokens and self._lives(token):
            with contextlib.suppress(SecretError, TimeoutError):  # It then expires by itself.
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await self._api.ask("auth/token/revoke-self", token.value, {})

    @cached_property
    def _login(self) -> Login:
        return login_for(self._settings, self._api, self._environ, self._clock)

    def _lives(self, token: VaultToken) -> bool:
        return not token.dead and self._clock() < token.expires

    async def _was_replaced(self, token: VaultToken) -> bool:
        return (
            not self._login.makes_tokens and await self._login.read_secret() != token.login_secret
        )

    async def _has_died(self, token: VaultToken, denial: VaultResponse) -> bool:
        if denial.says("invalid token"):
            token.dead = True
        elif token.can_look_itself_up and not token.dead:
            # Older Vaults deny a dead token and a forbidden path in the same words.
            lookup = await self._api.ask("auth/token/lookup-self", token.value)
            token.dead |= lookup.status == 403
        return token.dead

    async def _renew(self, token: VaultToken) -> VaultToken:
        try:
            if token.renewable:
                began = self._clock()
                reply = await self._api.ask("auth/token/renew-self", token.value, {})
                if reply.ok:
                    token.expires = began + reply.seconds("auth", "lease_duration")
                elif reply.status == 403:
                    await self._has_died(token, reply)
        finally:
            self._plan(token)
        near_its_end = token.expires - self._clock() < token.ttl * 2 / 3
        if token.dead or (near_its_end and self._login.makes_tokens):
            # The old one is left to expire: revoking it would end leases that are still in use.
            return await self._log_in()
        return token

    async def _log_in(self) -> VaultToken:
        login_secret = await self._login.read_secret()
        now = self._clock()
        if login_secret == self._tried and now < self._next_login:
            raise SecretError(self._failure)
        # Attempts that follow each other closely are spaced ever wider, whatever became of them.
        close = (
            login_secret == self._tried and now < self._next_login + self._pause + _SHORTEST_PAUSE
        )
        self._pause = min(2 * self._pause, _LONGEST_PAUSE) if close else _SHORTEST_PAUSE
        self._tried = login_secret
        self._failure = (
            "Vault's token ended right after the login; "
            "check the role's token_ttl, token_num_uses and token_bound_cidrs"
        )
        try:
            token = self._token = await self._login.token_for(login_secret)
        except SecretError as error:
            self._failure = str(error)
            raise
        finally:
            self._next_login = self._clock() + self._pause
        self._plan(token)
        if self._renewer is not None and self._renewer is not asyncio.current_task():
            self._renewer.cancel()
            self._renewer = None
        self._renewer = self._renewer or asyncio.create_task(self._keep_renewing())
        return token

    def _plan(self, token: VaultToken) -> None:
        now = self._clock()
        self._due = now + max((token.expires - now) / 2, _SHORTEST_PAUSE)

    async def _keep_renewing(self) -> None:
        """Renews while no secret is being read too, since a given token cannot be had again."""
        while self._token is not None and self._lives(self._token):
            wait = self._due - self._clock()
            await asyncio.sleep(min(max(wait, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            with contextlib.suppress(SecretError):  # The next fetch reports it.
                await self.token()
