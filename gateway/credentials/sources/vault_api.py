"""One call to Vault's HTTP API. Whatever is wrong with the server itself ends here."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from gateway.core.http_client import HttpClient, HttpError
from gateway.credentials.secret import SecretError
from gateway.credentials.vault_settings import VaultSettings, is_plain_path, origin

# 412: this node has not yet caught up with a write, such as the login just made.
_PAUSES_AFTER_412 = (0.05, 0.1, 0.2, 0.4, 0.8)
_MOST_REDIRECTS = 2


@dataclass(frozen=True, slots=True, repr=False)
class VaultResponse:
    status: int
    body: object
    location: str = ""

    @property
    def ok(self) -> bool:
        return self.status in (200, 204)

    def at(self, *keys: str) -> Any:
        value = self.body
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def seconds(self, *keys: str) -> int:
        value = self.at(*keys)
        return value if isinstance(value, int) and 0 < value < 2**40 else 0

    def says(self, words: str) -> bool:
        """Errors are searched and never quoted: an engine's may hold what it was sent."""
        return words in str(self.at("errors"))


class VaultApi:
    def __init__(self, settings: VaultSettings, http: HttpClient) -> None:
        self.address = origin(settings.address or "") or ""
        self._named = {self.address, *map(origin, settings.nodes)}
        self._settings = settings
        roots = (*http.roots, settings.ca) if settings.ca else http.roots
        self._http = replace(http.for_service(self.address), roots=roots)

    async def ask(
        self, path: str, token: str | None, body: Mapping[str, object] | None = None
    ) -> VaultResponse:
        """A GET, or with a body a POST. Raises SecretError if Vault is in no state to answer."""
        if not is_plain_path(path):
            raise SecretError(
                "a Vault path cannot have an empty, `.` or `..` part, or any of ? # % \\; "
                "write the plain path"
            )
        reply = await self._at_active_node(path, token, body)
        for pause in _PAUSES_AFTER_412:
            if reply.status != 412:
                break
            await asyncio.sleep(pause)
            reply = await self._at_active_node(path, token, body)
        if reply.status == 412:
            raise SecretError("the Vault node stays behind its cluster (412); check replication")
        if reply.status == 429:
            raise SecretError("Vault is limiting requests (429); raise its rate limit quota")
        if reply.status == 503 and reply.says("sealed"):
            raise SecretError(f"Vault at {self.address} is sealed; unseal it")
        if reply.status in (502, 503, 504):
            raise SecretError(
                f"Vault at {self.address} is not serving ({reply.status}); check `vault status`"
            )
        return reply

    async def _at_active_node(
        self, path: str, token: str | None, body: Mapping[str, object] | None
    ) -> VaultResponse:
        node = self.address
        for _ in range(1 + _MOST_REDIRECTS):
            reply = await self._send(node, path, token, body)
            if not 300 <= reply.status < 400:
                return reply
            # Only the node is taken from a redirect. The path stays the one that was checked.
            target = origin(reply.location)
            if target is None:
                break
            if target not in self._named:
                raise SecretError(
                    f"Vault redirects to {target}, which you have not named; if that is its "
                    "active node, add it with --vault-node"
                )
            node = target
        raise SecretError("Vault's redirects lead to no active node; check its api_addr")

    async def _send(
        self, node: str, path: str, token: str | None, body: Mapping[str, object] | None
    ) -> VaultResponse:
        headers = {"X-Vault-Request": "true"}  # A Vault Agent or Proxy may require it.
        if token:
            headers["X-Vault-Token"] = token
        if self._settings.namespace:
            headers["X-Vault-Namespace"] = self._settings.namespace
        method, content = "GET", None
        if body is not None:
            method, content = "POST", json.dumps(body).encode()
            headers["Content-Type"] = "application/json"
        try:
            reply = await self._http.request(method, f"{node}/v1/{quote(path)}", headers, content)
        except HttpError as error:
            what = error.explain("--vault-addr", "--vault-cacert")
            raise SecretError(f"Vault at {node} {what}") from None
        return VaultResponse(reply.status, reply.json(), reply.headers.get("location", ""))
