"""The flags that say which Vault to use, and how to log in. No secret is ever a flag."""

from collections.abc import Callable
from typing import Any

from gateway.cli.options.common import PATH, setting
from gateway.credentials.vault_settings import SERVICE_ACCOUNT_TOKEN, VaultSettings

_FILE: dict[str, Any] = {"type": PATH, "metavar": "FILE"}

VAULT_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    setting("--vault-addr", also="VAULT_ADDR", metavar="URL", help="Where Vault is."),
    setting(
        "--vault-node",
        metavar="URL",
        multiple=True,
        help="A Vault node that a standby may redirect to. Repeatable.",
    ),
    setting("--vault-namespace", also="VAULT_NAMESPACE", metavar="NAME", help="Its namespace."),
    setting("--vault-cacert", also="VAULT_CACERT", help="The CA to trust for Vault.", **_FILE),
    setting("--vault-token-file", help="Log in with this token, not VAULT_TOKEN.", **_FILE),
    setting("--vault-role-id", also="VAULT_ROLE_ID", metavar="ID", help="Log in by AppRole."),
    setting("--vault-secret-id-file", help="Its secret id, if not in VAULT_SECRET_ID.", **_FILE),
    setting("--vault-kubernetes-role", metavar="ROLE", help="Log in by Kubernetes."),
    setting(
        "--vault-kubernetes-token-file",
        help="The service account's token, if not in its usual place.",
        **_FILE,
    ),
    setting(
        "--vault-auth-mount",
        metavar="PATH",
        help="Where that login is mounted, if not at approle or kubernetes.",
    ),
)


def vault_settings(take: Callable[[str], Any]) -> VaultSettings:
    def text(name: str) -> str | None:
        return (take(name) or "").strip() or None

    return VaultSettings(
        address=text("vault_addr"),
        nodes=tuple(url for urls in take("vault_node") for url in urls.replace(",", " ").split()),
        namespace=text("vault_namespace"),
        ca=take("vault_cacert"),
        token_file=take("vault_token_file"),
        role_id=text("vault_role_id"),
        secret_id_file=take("vault_secret_id_file"),
        kubernetes_role=text("vault_kubernetes_role"),
        kubernetes_token_file=take("vault_kubernetes_token_file") or SERVICE_ACCOUNT_TOKEN,
        auth_mount=text("vault_auth_mount"),
    )
