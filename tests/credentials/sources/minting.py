"""Makes a minter, with the services on loopback and no cache in between."""

import pytest

from gateway.core.http_client import HttpClient
from gateway.credentials.secret import SecretError
from gateway.credentials.sources.registry import SourceRegistry


def minter_for(source, authority, host, server, secrets, **more):
    """`secrets` has the value of each EnvSource."""

    async def secret(source):
        return secrets[source.name].encode()

    routes = {(host, 443): ("127.0.0.1", server.port)}
    http = HttpClient(routes=routes, roots=(authority.certificate,))
    return SourceRegistry({}, lambda: 0.0, http, **more).minter(source, secret)


async def failure(minter, match):
    with pytest.raises(SecretError, match=match) as raised:
        await minter.fetch(None)
    return raised.value
