"""A minter's surroundings, with the services on loopback and no cache in between."""

import pytest

from gateway.credentials.secret import SecretError
from gateway.credentials.sources.http import Http
from gateway.credentials.sources.provider import SourceContext


def source_context(authority, host, server, secrets, **more):
    """`secrets` has the value of each EnvSource."""

    async def secret(source):
        return secrets[source.name].encode()

    routes = {(host, 443): ("127.0.0.1", server.port)}
    http = Http(routes=routes, roots=(authority.certificate,))
    return SourceContext({}, lambda: 0.0, secret, http, **more)


async def failure(minter, match):
    with pytest.raises(SecretError, match=match) as raised:
        await minter.fetch(None)
    return raised.value
