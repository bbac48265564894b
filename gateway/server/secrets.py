"""Puts the secret cache together with what its sources need: routing, Vault and the store."""

from collections.abc import Mapping

from gateway.core.http_client import HttpClient
from gateway.core.memory_budget import MemoryBudget
from gateway.credentials.cache import SecretCache, steady_clock
from gateway.credentials.keyring import Keyring
from gateway.credentials.sources import oauth2_refreshing
from gateway.credentials.sources.registry import SourceRegistry
from gateway.credentials.sources.service import Check
from gateway.credentials.sources.vault_session import VaultSession
from gateway.policy.eval.credential import nested
from gateway.policy.eval.policy import Policy
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.reserved import Reserved
from gateway.policy.load.template import LoadedPolicy
from gateway.proxy.upstream.connector import verifying_context
from gateway.server.settings import Settings
from gateway.storage.database import Database
from gateway.storage.encryption import Encryptor


def check_reserved(policy: Policy, reserved: Reserved) -> None:
    """Refuses a policy that names a secret of the gateway's own."""
    for name, credential in policy.credentials.items():
        for problem in filter(None, map(reserved.problem, nested(credential.source))):
            raise PolicyError([LoadedPolicy.of(policy).origins[name].problem(problem, "source")])


class Secrets:
    def __init__(
        self,
        settings: Settings,
        environ: Mapping[str, str],
        database: Database,
        budget: MemoryBudget,
        check: Check,
    ) -> None:
        routing, state = settings.routing, settings.state
        routes = {(r.host, r.port): (r.address, r.address_port) for r in routing.connect_to}
        self.http = HttpClient(routes, routing.upstream_ca, routing.proxy, verifying_context)
        self.encryptor = Encryptor(state.sealing_key())
        self._vault = VaultSession(settings.vault, environ, self.http, steady_clock)
        reserved = settings.reserved(environ)
        readable = {k: v for k, v in environ.items() if not reserved.has_variable(k)}
        sources = SourceRegistry(
            readable,
            steady_clock,
            http=self.http,
            database=database,
            encryptor=self.encryptor,
            vault=self._vault,
            reserved=reserved,
            check=check,
        )
        self._cache = SecretCache(state.fingerprint_key(), sources)
        self.keyring = Keyring(self._cache, budget)

    async def close(self) -> None:
        """Revoke what was minted. The database must still be open."""
        await self._cache.close()
        await oauth2_refreshing.settle()
        await self._vault.close()
