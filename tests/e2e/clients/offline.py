"""A gateway, its upstreams and its clients in a network namespace that has only a loopback."""

import pytest

from tests.e2e.clients.sandbox import start
from tests.e2e.kit.namespace import Namespace
from tests.e2e.kit.upstream import Upstream


class Offline:
    """`hosts` lead to `upstream`, over TLS. Call `start` once its other servers are up."""

    def __init__(self, namespace, upstream, hosts, serve, tmp_path_factory):
        self.namespace = namespace
        self.upstream = upstream
        self._routes = {f"{host}:443": upstream for host in hosts}
        self._serve = serve
        self._directories = tmp_path_factory

    def start(self, policy, routes=None):
        routes = self._routes | (routes or {})
        return start(self._serve, self._directories, policy, routes, namespace=self.namespace)


def offline_fixture(*hosts):
    @pytest.fixture(scope="module")
    def offline(authority, serve_for_module, tmp_path_factory):
        with (
            Namespace(tmp_path_factory.mktemp("namespace"), []) as namespace,
            Upstream(authority.server_context(*hosts), network=namespace) as upstream,
        ):
            yield Offline(namespace, upstream, hosts, serve_for_module, tmp_path_factory)

    return offline
