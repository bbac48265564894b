"""From an AdmissionReview to its answer. What cannot be judged is refused."""

import base64
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator

from gateway.core.http.hosts import is_address
from gateway.core.logs import event
from gateway.sandbox.kubernetes import annotations
from gateway.sandbox.kubernetes.checking import check
from gateway.sandbox.kubernetes.config import Config
from gateway.sandbox.kubernetes.contract import LABEL, PREFIX, Json, PodRejected, part
from gateway.sandbox.kubernetes.injection import inject, wants
from gateway.sandbox.kubernetes.webhook_placeholders import Placeholders, Unknown
from gateway.sandbox.kubernetes.workloads import pod_of

_ENVELOPE = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
_NAMESPACE = re.compile(r"[a-z0-9][-a-z0-9]{0,62}")
_MOST_REASONS = 20
_LONGEST_REASON = 500


class NotAReview(ValueError):
    pass


class Reviewer:
    def __init__(self, config: Callable[[], Config], placeholders: Placeholders) -> None:
        self._config = config
        self._placeholders = placeholders

    def mutate(self, review: object) -> Json:
        """Raises NotAReview."""
        return _answer(review, self._mutate)

    def validate(self, review: object) -> Json:
        """Raises NotAReview."""
        return _answer(review, self._validate)

    def _mutate(self, request: Json) -> Json:
        pod = request["object"]
        # Templates stay as they were written, so that new pods get the gateway of their day.
        if pod["kind"] != "Pod" or request["operation"] != "CREATE" or not wants(pod):
            return {}
        injected, warnings = self._inject(pod, request["namespace"])
        answer: Json = {"warnings": _shown(warnings)}
        if patch := list(_patch(pod, injected)):
            answer["patchType"] = "JSONPatch"
            answer["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
            if not request.get("dryRun"):
                event(logging.INFO, "pod_injected", **_fields(request), warnings=answer["warnings"])
        return answer

    def _validate(self, request: Json) -> Json:
        obj = request["object"]
        if obj["kind"] == "Pod":
            old = request["oldObject"] if request["operation"] == "UPDATE" else None
            check(obj, self._config(), old)
            return {} if old else _unconfined(obj, obj)
        if (template := pod_of(obj)) is None:
            raise PodRejected([f"a {obj['kind']} has no pod. Take it out of the webhook's rules."])
        # Only a warning, or a workload whose pods are refused could not even be scaled down.
        try:
            if wants(obj):
                return {"warnings": _shown(self._inject(obj, request["namespace"])[1])}
            check(template, self._config())
        except PodRejected as refusal:
            reasons = (f"its pods will be refused: {reason}" for reason in refusal.reasons)
            return {"warnings": _shown(reasons)}
        return _unconfined(obj, template)

    def _inject(self, obj: Json, namespace: str) -> tuple[Json, list[str]]:
        config, pod = self._config(), pod_of(obj) or {}
        wished = annotations.read(pod, config)
        fleet = config.fleet if wished.shape == "fleet" else None
        if fleet and not fleet.addresses and not is_address(fleet.host):
            cure = "Check that its Service exists, or set `fleet.addresses` in the config."
            raise PodRejected([f"the address of the fleet, {fleet.host}, is not known. {cure}"])
        try:
            placeholders, warnings = self._placeholders.of(pod, namespace, wished), []
        except Unknown as why:
            placeholders, warnings = {}, [f"no placeholder variables: {why}"]
        return inject(obj, config, placeholders=placeholders), warnings


def _unconfined(obj: Json, pod: Json) -> Json:
    """A warning for a pod that has no label, though its author seems to have meant one."""
    if annotations.label(pod) is not None:
        return {}
    places = [("", pod)] if obj is pod else [("", pod), (f" of the {obj['kind']} itself", obj)]
    for whose, owner in places:
        for kind in ("label", "annotation"):
            for key in part(owner, "metadata", f"{kind}s"):
                if key.startswith(PREFIX):
                    target = "pod" if obj is pod else "pod template"
                    cure = f'Give the {target} the label {LABEL}: "true".'
                    warning = f"not confined: the {kind} {key}{whose} injects nothing. {cure}"
                    return {"warnings": _shown([warning])}
    return {}


def _answer(review: object, judge: Callable[[Json], Json]) -> Json:
    is_review = isinstance(review, dict) and review.items() >= _ENVELOPE.items()
    request = review.get("request") if isinstance(review, dict) and is_review else None
    if not isinstance(request, dict) or not isinstance(request.get("uid"), str):
        raise NotAReview("send an AdmissionReview of admission.k8s.io/v1, with a request's uid.")
    try:
        if not _NAMESPACE.fullmatch(request["namespace"]):  # It becomes part of a path.
            raise PodRejected(["the request names no namespace."])
        response = {"allowed": True} | ({} if request["operation"] == "DELETE" else judge(request))
    except PodRejected as refusal:
        reasons = _shown(refusal.reasons)
        event(logging.WARNING, "pod_refused", **_fields(request), reasons=reasons)
        response = _denial(403, "Forbidden", "\n".join(reasons))
    except Exception as error:
        logging.getLogger(__name__).error("review_failed", exc_info=error)
        message = "the webhook could not judge this. Its log has the cause, as review_failed."
        response = _denial(500, "InternalError", message)
    return _ENVELOPE | {"response": response | {"uid": request["uid"]}}


def _denial(code: int, reason: str, message: str) -> Json:
    return {"allowed": False, "status": {"code": code, "reason": reason, "message": message}}


def _patch(old: Json, new: Json) -> Iterator[Json]:
    """RFC 6902. `add` also replaces, and no key at these two levels needs escaping."""
    for section in ("metadata", "spec"):
        before, after = old[section], new[section]
        for key in sorted(before.keys() - after.keys()):
            yield {"op": "remove", "path": f"/{section}/{key}"}
        for key, value in after.items():
            if before.get(key) != value:
                yield {"op": "add", "path": f"/{section}/{key}", "value": value}


def _shown(reasons: Iterable[str]) -> list[str]:
    """They quote the pod's author, and end up on a terminal."""
    every = list(reasons)
    shown = [
        "".join(c if c.isprintable() else "?" for c in reason[:_LONGEST_REASON])
        for reason in every[:_MOST_REASONS]
    ]
    return [*shown, f"and {more} more."] if (more := len(every) - len(shown)) else shown


def _fields(request: Json) -> Json:
    metadata = part(request, "object", "metadata")
    fields = {
        "namespace": request.get("namespace"),
        "pod": metadata.get("name") or metadata.get("generateName"),
        "user": part(request, "userInfo").get("username"),
    }
    return {key: value[:_LONGEST_REASON] for key, value in fields.items() if isinstance(value, str)}
