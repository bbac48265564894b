"""Confines a pod: adds our containers, and takes privileges from the rest."""

import json
from collections.abc import Mapping
from typing import Any

from gateway.credentials.placeholders import DEFAULT_VALUE
from gateway.sandbox.kubernetes import annotations, pod_validation
from gateway.sandbox.kubernetes.additions import additions
from gateway.sandbox.kubernetes.config import Config, FleetConfig
from gateway.sandbox.kubernetes.confining import point_at_gateway, unprivileged
from gateway.sandbox.kubernetes.contract import (
    CONTAINERS,
    LABEL,
    SHAPE_LABEL,
    VOLUMES,
    Json,
    PodRejected,
    containers,
    each,
    part,
)
from gateway.sandbox.kubernetes.workloads import items, pod_of

__all__ = ["PodRejected", "confined", "inject", "wants"]

# The API server adds this volume before any webhook sees the pod.
_AUTOMOUNTED = "kube-api-access-"


def wants(obj: Json) -> bool:
    """Whether its pod has our label. A mistyped value counts, so that it is refused."""
    try:
        pod = pod_of(obj)
    except PodRejected:
        return True
    return pod is not None and annotations.labelled(pod)


def inject(obj: Json, config: Config, *, placeholders: Mapping[str, str] | None = None) -> Json:
    """A copy of `obj` with its pod confined, unless our label says "false". Raises PodRejected.

    Whatever has the name of one of our containers or volumes is thrown away and made anew. So a
    forgery gains nothing, and injecting twice is the same as once.
    """
    result: Json = _copy(obj)
    if (members := items(result)) is not None:
        result["items"] = [
            inject(member, config, placeholders=placeholders)
            if isinstance(member, dict)
            else member
            for member in members
        ]
    elif (pod := pod_of(result)) is not None and annotations.label(pod) != "false":
        _confine(pod, config, placeholders or {})
    return result


def confined(pod: Json, config: Config) -> Json:
    """A copy of a pod or a template, whatever its label says. Raises PodRejected."""
    result: Json = _copy(pod)
    _confine(result, config, {})
    return result


def _copy(value: Any) -> Any:
    # Not deepcopy, which keeps two containers sharing what a YAML alias made them share.
    return json.loads(json.dumps(value))


def _confine(pod: Json, config: Config, placeholders: Mapping[str, str]) -> None:
    wished = annotations.read(pod, config)
    spec = pod["spec"] = part(pod, "spec")
    was_fleet = part(pod, "metadata", "labels").get(SHAPE_LABEL) == "fleet"
    _strip(spec, config.fleet if was_fleet or wished.shape == "fleet" else None)
    if reasons := list(pod_validation.of_workload(pod, wished.shape, config)):
        raise PodRejected(reasons)

    placeholders = dict.fromkeys(wished.placeholders, DEFAULT_VALUE) | dict(placeholders)
    for container in containers(spec):
        container["securityContext"] = unprivileged(container, spec, wished.shape, config)
        point_at_gateway(container, placeholders)
    added = additions(spec, wished, config)
    spec["initContainers"] = [*added.containers, *spec["initContainers"]]
    spec["volumes"] += added.volumes
    spec["automountServiceAccountToken"] = False
    spec["enableServiceLinks"] = False  # A Service named `gateway` would set GATEWAY_PORT.
    for name in config.image_pull_secrets:
        if {"name": name} not in each(spec, "imagePullSecrets"):
            spec["imagePullSecrets"] = [*each(spec, "imagePullSecrets"), {"name": name}]
    if wished.shape == "fleet" and config.fleet and config.fleet.addresses:
        ours = ({"ip": ip, "hostnames": [config.fleet.host]} for ip in config.fleet.addresses)
        spec["hostAliases"] = [*ours, *each(spec, "hostAliases")]
    pod["metadata"] = part(pod, "metadata")
    pod["metadata"]["labels"] = part(pod, "metadata", "labels") | {
        LABEL: annotations.label(pod) or "true",
        SHAPE_LABEL: wished.shape,
    }


def _strip(spec: Json, fleet: FleetConfig | None) -> None:
    """Leaves the workload alone in the spec."""
    tokens = [
        volume["name"]
        for volume in each(spec, "volumes")
        if (volume.get("name") or "").startswith(_AUTOMOUNTED) and volume.get("projected")
    ]
    spec["initContainers"] = _without(each(spec, "initContainers"), *CONTAINERS)
    spec["volumes"] = _without(each(spec, "volumes"), *VOLUMES, *tokens)
    for container in containers(spec):
        if container.get("volumeMounts"):
            container["volumeMounts"] = _without(container["volumeMounts"], *tokens)
    if fleet and spec.get("hostAliases"):
        aliases = [
            alias | {"hostnames": names}
            for alias in spec.pop("hostAliases")
            if (names := [n for n in each(alias, "hostnames") if n.lower() != fleet.host])
        ]
        if aliases:
            spec["hostAliases"] = aliases


def _without(entries: list[Json], *names: str) -> list[Json]:
    return [entry for entry in entries if entry.get("name") not in names]
