"""Which policy a pod will have, and so which placeholder variables its workload needs."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.core.values import Limits
from gateway.core.watcher import Watcher
from gateway.credentials.placeholders import placeholders
from gateway.grants.workloads.bindings import WorkloadBindings
from gateway.grants.workloads.bindings_loader import load_roster
from gateway.grants.workloads.subjects import Subject
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.loader import load_template
from gateway.policy.load.template import Template
from gateway.policy.load.watcher import watcher_of
from gateway.sandbox.kubernetes.annotations import PodAnnotations
from gateway.sandbox.kubernetes.contract import Json, part
from gateway.server.settings import StartError


class Unknown(Exception):
    """The message is for the pod's author. It is no reason to refuse the pod."""


class Placeholders:
    """Raises StartError. A file is loaded again whenever it has changed."""

    def __init__(self, policies: Path | None, workloads: Path | None) -> None:
        self._policies, self._workloads = policies, workloads
        self._loaded: dict[Path, tuple[Watcher[Any], Any]] = {}
        if policies and not policies.is_dir():
            raise StartError(f"--policies {policies} is no directory. Give one of YAML files.")
        # What is in the files is not checked here: a fault in one must not stop every pod.
        if workloads and not (policies and workloads.is_file()):
            raise StartError(f"--workloads {workloads} must be a file, and needs --policies.")

    def of(self, pod: Json, namespace: str, pod_annotations: PodAnnotations) -> dict[str, str]:
        """Raises Unknown."""
        if self._policies is None:
            return {}
        if pod_annotations.shape == "sidecar":
            return self._in_sidecar(self._policies, namespace, pod_annotations)
        if self._workloads is None:
            return {}
        try:
            return self._in_fleet(self._policies, self._workloads, namespace, pod)
        except PolicyError:
            # The fleet's files are not for its tenants to read.
            raise Unknown(
                "the fleet's policy for this pod does not load. Tell the gateway's operator."
            ) from None

    def _in_sidecar(
        self, policies: Path, namespace: str, pod_annotations: PodAnnotations
    ) -> dict[str, str]:
        own = policies / namespace
        path = (own if own.is_dir() else policies) / f"{pod_annotations.policy}.yaml"
        if not path.is_file():
            raise Unknown(
                f"the webhook knows no policy {pod_annotations.policy}. "
                "The pod will start only if its namespace's ConfigMap has it."
            )
        try:
            template: Template = self._load(path, load_template)
            return placeholders(template.bind(pod_annotations.params, namespace).credentials)
        except PolicyError as error:
            problem = error.problems[0].message
            raise Unknown(
                f"the policy {pod_annotations.policy} does not load: {problem}."
            ) from None

    def _in_fleet(
        self, policies: Path, workloads: Path, namespace: str, pod: Json
    ) -> dict[str, str]:
        """The operator's file decides, whatever policy the pod names."""
        account = part(pod, "spec").get("serviceAccountName") or "default"
        # A controller's pod has no name yet, and placeholders do not depend on it.
        name = part(pod, "metadata").get("name") or "pod"
        attributes = {"namespace": namespace, "service_account": account, "pod": name}
        bindings: WorkloadBindings = self._load(workloads, load_roster)
        terms = bindings.terms_for(
            Subject(kind="kubernetes", id="", attributes=attributes, expires=0)
        )
        if terms is None:
            raise Unknown(
                f"the fleet has no policy for the service account {namespace}/{account}, and will "
                "refuse its requests. The gateway's operator can add it to the workloads."
            )
        # A fleet knows a policy by the name in it, which is mostly that of its file.
        for path in sorted(policies.iterdir(), key=lambda path: path.stem != terms.policy):
            if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith("."):
                template: Template | None = None
                with suppress(PolicyError):
                    template = self._load(path, load_template)
                if template and template.name == terms.policy:
                    return placeholders(template.bind(terms.params, terms.tenant).credentials)
        raise PolicyError([])

    def _load(self, path: Path, load: Callable[..., Any]) -> Any:
        if path not in self._loaded or self._loaded[path][0].differs():
            self._loaded.pop(path, None)
            watcher = watcher_of(path, load, Limits())
            self._loaded[path] = watcher, watcher.load(0)
        return self._loaded[path][1]
