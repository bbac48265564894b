"""Which Vault, and how to log in: the operator's choice. Light to import, for `--help`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from gateway.core.http.hosts import canonical_host, join_authority
from gateway.core.values import DEFAULT_PORTS

TOKEN_VARIABLES = ("GATEWAY_VAULT_TOKEN", "VAULT_TOKEN")
SECRET_ID_VARIABLES = ("GATEWAY_VAULT_SECRET_ID", "VAULT_SECRET_ID")
SERVICE_ACCOUNT_TOKEN = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")

_UNSAFE = re.compile(r"[?#%\\\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def origin(url: str) -> str | None:
    """`scheme://host:port` in one spelling, or None if this is no such URL."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname or "@" in parts.netloc:
            return None
        port = DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
        return f"{parts.scheme}://{join_authority(canonical_host(parts.hostname), port)}"
    except ValueError:
        return None


def is_plain_path(path: str) -> bool:
    """Whether every reader of a URL takes this for the very path that it spells."""
    return not _UNSAFE.search(path) and {"", ".", ".."}.isdisjoint(path.split("/"))


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class VaultSettings:
    """As given. VAULT_ variables may be meant for other programs, so only `problem` judges them."""

    address: str | None = None
    nodes: tuple[str, ...] = ()
    """Where a standby may redirect to."""
    namespace: str | None = None
    ca: Path | None = None
    token_file: Path | None = None
    role_id: str | None = None
    secret_id_file: Path | None = None
    kubernetes_role: str | None = None
    kubernetes_token_file: Path = SERVICE_ACCOUNT_TOKEN
    auth_mount: str | None = None

    @property
    def secret_variables(self) -> frozenset[str]:
        return frozenset((*TOKEN_VARIABLES, *SECRET_ID_VARIABLES) if self.address else ())

    @property
    def secret_files(self) -> list[Path]:
        projected = self.kubernetes_token_file if self.kubernetes_role else None
        return [path for path in (self.token_file, self.secret_id_file, projected) if path]

    def problem(self, environ: Mapping[str, str]) -> str | None:
        """Why Vault cannot be used with these settings, and what to do."""
        if not self.address:
            return "no address is set for it; give --vault-addr, or set VAULT_ADDR"
        for name, url in (
            ("--vault-addr (or VAULT_ADDR)", self.address),
            *(("--vault-node", node) for node in self.nodes),
        ):
            if origin(url) is None or not re.fullmatch(r"\w+://[^/?#\s]+/?", url):
                return f"{name} must be a URL with no path, such as https://vault.example.com:8200"
        for name, path in (
            ("--vault-namespace (or VAULT_NAMESPACE)", self.namespace),
            ("--vault-auth-mount", self.auth_mount),
        ):
            if path and not (path.isascii() and is_plain_path(path.strip("/"))):
                return f"{name} must be names in ASCII with / between them, such as team/ci"
        return self._login_problem(environ)

    def _login_problem(self, environ: Mapping[str, str]) -> str | None:
        logins = {
            "--vault-token-file": self.token_file,
            "--vault-role-id": self.role_id,
            "--vault-kubernetes-role": self.kubernetes_role,
        }
        given = [flag for flag, value in logins.items() if value]
        if len(given) > 1:
            return f"{' and '.join(given)} are different logins to Vault; give only one"
        if self.secret_id_file and not self.role_id:
            return "--vault-secret-id-file needs --vault-role-id"
        if self.role_id and not (self.secret_id_file or any(map(environ.get, SECRET_ID_VARIABLES))):
            return "--vault-role-id needs --vault-secret-id-file, or VAULT_SECRET_ID"
        if not given and not any(map(environ.get, TOKEN_VARIABLES)):
            return (
                "there is no login to Vault; set VAULT_TOKEN, or give --vault-token-file, "
                "--vault-role-id or --vault-kubernetes-role"
            )
        return None
