"""From the token on a request that Vercel forwarded to the grant that its audience names."""

from urllib.parse import urlsplit

from gateway.grants.cached_grant import unauthenticated
from gateway.grants.principal import ClientCredentials, Identities, Principal
from gateway.grants.registry import GrantRegistry
from gateway.grants.workloads.bindings_file import BindingsFile
from gateway.grants.workloads.sessions import WorkloadSessions
from gateway.grants.workloads.vercel_tokens import VercelTokens

_GRANT = "/vercel/grant/"


class Vercel:
    """Leaves all other credentials to `others`, which know nothing of Vercel's tokens."""

    def __init__(
        self,
        url: str,
        tokens: VercelTokens,
        file: BindingsFile,
        sessions: WorkloadSessions,
        registry: GrantRegistry,
        others: Identities,
    ) -> None:
        self._path = urlsplit(url).path
        self._tokens = tokens
        self._file = file
        self._sessions = sessions
        self._registry = registry
        self._others = others

    async def identify(self, client: ClientCredentials) -> Principal:
        if client.vercel_target is None or client.token is None:
            return await self._others.identify(client)
        subject, route = await self._tokens.verify(client.token)
        # The firewall chose where to send it, whatever headers the sandbox made up.
        path = client.vercel_target.partition(b"?")[0] + b"/"
        if not path.startswith(f"{self._path}{route}/".encode()):
            raise unauthenticated("the request was not sent to its token's audience")
        if not route.startswith(_GRANT):
            now = self._registry.clock()
            return await self._sessions.open(subject, client.token, client.address, now)
        # First, so that other teams can neither cause a read of the store nor learn of a grant.
        if (entry := self._file.bindings.tenants_binding_for(subject)) is None:
            who = f"team {subject.attributes['team']}, project {subject.attributes['project']}"
            raise unauthenticated(f"no `tenants` entry of the workloads file matches {who}")
        cached = await self._registry.by_hash(route.removeprefix(_GRANT), client.address)
        if cached is None or not entry.admits(cached.record.tenant):
            raise unauthenticated("the forwardURL names no grant that this project may use")
        return cached
