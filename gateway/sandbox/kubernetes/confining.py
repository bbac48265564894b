"""What changes in the workload's own containers. Each function changes its argument."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from gateway.sandbox.kubernetes.config import Config, Shape
from gateway.sandbox.kubernetes.contract import (
    PROXY_PORT,
    TRUST_DIR,
    TRUST_VOLUME,
    Json,
    each,
    literal,
    part,
)
from gateway.server.environment.publishing import BUNDLE, JAVA_STORE
from gateway.server.environment.variables import client_environment

_JAVA = "JAVA_TOOL_OPTIONS"
_OWN_JAVA = "WORKLOAD_JAVA_TOOL_OPTIONS"
# A pod's containers talk to each other there, and none of that leaves the pod.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def effective(container: Json, spec: Json) -> Json:
    """A container's security context, over the pod's."""
    layers = (part(spec, "securityContext"), part(container, "securityContext"))
    return {key: value for layer in layers for key, value in layer.items() if value is not None}


def unprivileged(container: Json, spec: Json, shape: Shape, config: Config) -> Json:
    """The container's own security context, with a safe value for all that it leaves open."""
    stated = effective(container, spec)
    defaults: Json = {
        "allowPrivilegeEscalation": False,
        "seccompProfile": {"type": "RuntimeDefault"},
        "runAsNonRoot": stated.get("runAsUser") != 0,
    }
    # An image could name the gateway's uid. In a fleet no uid is special, but one that is left to
    # the image may be root, which would then not start.
    if shape == "sidecar" or "runAsNonRoot" not in stated:
        defaults["runAsUser"] = config.workload_uid
    own = part(container, "securityContext")
    return (
        own
        | {key: value for key, value in defaults.items() if key not in stated}
        | {"capabilities": part(own, "capabilities") | {"drop": _dropped(own)}}
    )


def _dropped(context: Json) -> list[str]:
    dropped = each(part(context, "capabilities"), "drop")
    return dropped if "ALL" in dropped else ["ALL"]


def point_at_gateway(container: Json, placeholders: Mapping[str, str]) -> None:
    env = [entry for old in each(container, "env") for entry in _with_java_as_text(old)]
    values = client_environment(
        proxy_url=f"http://127.0.0.1:{PROXY_PORT}",
        bundle=PurePosixPath(TRUST_DIR, BUNDLE),
        java_store=PurePosixPath(TRUST_DIR, JAVA_STORE),
        placeholders={name: literal(value) for name, value in placeholders.items()},
        secret_variables=(),
        inherited={entry.get("name") or "": entry.get("value") or "" for entry in env},
        direct=_LOOPBACK,
    ).values
    # $(NAME) sees only earlier variables, so new ones go first and the rest keep their places.
    ours = {name: {"name": name, "value": value} for name, value in values.items()}
    present = {entry.get("name") for entry in env}
    container["env"] = [
        *(entry for name, entry in ours.items() if name not in present),
        *(dict(ours.get(entry.get("name") or "", entry)) for entry in env),
    ]
    container["volumeMounts"] = [
        *(mount for mount in each(container, "volumeMounts") if mount.get("name") != TRUST_VOLUME),
        {"name": TRUST_VOLUME, "mountPath": TRUST_DIR, "readOnly": True},
    ]


def _with_java_as_text(entry: Json) -> list[Json]:
    """Options that come from a ConfigMap can only be added to by way of another variable."""
    if entry.get("name") == _JAVA and entry.get("valueFrom"):
        return [entry | {"name": _OWN_JAVA}, {"name": _JAVA, "value": f"$({_OWN_JAVA})"}]
    return [entry]
